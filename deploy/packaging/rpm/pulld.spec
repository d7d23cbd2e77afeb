# rpm/build defines pulld_version and stage, the finished tree.

# The tree is stripped already, and its libraries have to stay as Debian built them.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
# SHA-256, without which a system in FIPS mode refuses the package.
%global _binary_filedigest_algorithm 8
%global _binary_payload w6.gzdio

Name: pulld
Version: %{pulld_version}
Release: 1
Summary: Image pull scheduler for Kubernetes nodes
# rpm demands this field. The project has not chosen a licence.
License: NOASSERTION
# The programs use their own libraries and none of the system's, and offer them to no one else.
AutoReqProv: no
Requires: systemd >= 239
Requires(post): systemd
Requires(preun): systemd
Requires(postun): systemd
# containerd unpacks faster with it.
Recommends: pigz

%description
pulld serves the kubelet's image calls and decides when each pull runs, so
that a stuck or large image does not hold up the others. containerd or CRI-O
still does the pulling. Run "pullctl setup" to hand a node's pulls to it.

%install
cp -a "%{stage}/." "%{buildroot}"

%files
%dir /etc/pulld
%dir /etc/pulld/config.d
%config(noreplace) /etc/pulld/config.yaml
/usr/bin/*
/usr/lib/pulld
/usr/lib/systemd/system/*
/usr/lib/systemd/system-preset/*
/usr/libexec/pulld
/usr/share/bash-completion/completions/*
/usr/share/pulld
%dir /usr/share/doc/pulld
%doc /usr/share/doc/pulld/NEWS.md
%license /usr/share/doc/pulld/copyright
%license /usr/share/doc/pulld/third-party
%doc /usr/share/man/man?/*

# In each scriptlet, $1 is the number of pulld's versions that will be installed afterwards.

%pre
# The tarball's units and programs would hide this package's.
if [ "$1" = 1 ] && [ -e /opt/pulld/uninstall ]; then
  echo "pulld is installed from the tarball; run /opt/pulld/uninstall first" >&2
  exit 1
fi

%post
set -e
if [ "$1" = 1 ]; then
  systemctl --quiet --no-reload preset pulld.socket pulld.service
fi
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
if [ "$1" != 1 ]; then
  # The socket is never restarted, so the kubelet's calls wait through an upgrade.
  systemctl try-restart pulld.service
  # `pullctl setup` switches it on. Pods start without it, so its failure fails no upgrade.
  systemctl try-restart pulld-watch.service || true
elif systemctl --quiet is-enabled pulld.service; then
  systemctl start pulld.socket pulld.service
fi

%preun
set -e
[ "$1" = 0 ] || exit 0
/usr/libexec/pulld/before-removal
systemctl --quiet --no-reload disable pulld.socket pulld.service

%postun
[ "$1" = 0 ] || exit 0
rm -rf /var/lib/pulld
[ ! -d /run/systemd/system ] || systemctl daemon-reload
