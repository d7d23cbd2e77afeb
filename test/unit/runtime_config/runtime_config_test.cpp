#include "pulld/runtime_config/containerd.hpp"
#include "pulld/runtime_config/crio.hpp"
#include "support/catch.hpp"
#include "support/files.hpp"

namespace pulld::runtime_config {
namespace {

using Names = std::vector<std::string>;

const std::string transfer = "[plugins.'io.containerd.transfer.v1.local']\n";
const std::string images = "[plugins.'io.containerd.cri.v1.images']\n";

ContainerdConfig containerd_with(const std::string& text, Version version = {2, 3, 4}) {
  const test::TempDir root;
  test::write_file(root / "config.toml", "version = 3\n" + text);
  const Tree node{root.path()};
  return read_containerd(node, {node, "/config.toml", version}, version);
}

TEST_CASE("the download settings are those of the path that containerd pulls by") {
  const std::string tuned = transfer +
                            "max_concurrent_downloads = 12\nmax_concurrent_unpacks = 4\n"
                            "concurrent_layer_fetch_buffer = 1024\n";
  const ContainerdConfig transfers = containerd_with(tuned);
  CHECK(transfers.downloads == 12);
  CHECK(transfers.unpacks == 4);
  CHECK(transfers.part_bytes == 1024);

  const ContainerdConfig local = containerd_with(tuned + images + "discard_unpacked_layers = true");
  CHECK(local.shares_downloads());
  CHECK(local.pulls_locally_because == "discard_unpacked_layers");
  CHECK(local.downloads == 3);
  CHECK(local.unpacks == 1);
  CHECK(local.part_bytes == 0);

  CHECK(containerd_with(tuned + images + "max_concurrent_downloads = 7").downloads == 7);
  CHECK(containerd_with(tuned, {2, 0, 5}).part_bytes == 0);
  CHECK(containerd_with(transfer + "concurrent_layer_fetch_buffer = 511").part_bytes == 0);
}

TEST_CASE("containerd 2 reads its own table in a file of format 2, under the older one") {
  const test::TempDir root;
  test::write_file(root / "config.toml",
                   "version = 2\n[plugins.'io.containerd.grpc.v1.cri']\n"
                   "max_concurrent_downloads = 9\nconcurrent_layer_fetch_buffer = 9999\n" +
                       images +
                       "max_concurrent_downloads = 5\nconcurrent_layer_fetch_buffer = 5555");
  const Tree node{root.path()};
  const Version version{2, 3, 4};
  const ContainerdConfig config = read_containerd(node, {node, "/config.toml", version}, version);
  CHECK(config.downloads == 9);
  CHECK_FALSE(config.uses_transfer_service());
  CHECK(config.part_bytes == 5555);
}

TEST_CASE("each version merges and migrates a drop-in in its own way") {
  const std::string newer = "plugins.'io.containerd.cri.v1.images'.registry.config_path = '/new'\n";
  const std::string older = "plugins.'io.containerd.grpc.v1.cri'.registry.config_path = '/old'\n";
  const std::string other = "plugins.'io.containerd.grpc.v1.cri'.enable_cdi = true\n";
  const std::string two = "version = 2\n";
  const std::string three = "version = 3\n";
  const auto [version, main, drop_in, config_path] =
      GENERATE_COPY(table<Version, std::string, std::string, std::string>({
          {{1, 7, 20}, two + older, other, ""},
          {{1, 7, 15}, two + older, other, "/old"},  // It does not find a relative pattern.
          {{1, 7, 20}, two + newer, "", ""},
          {{1, 7, 20}, "plugins.cri.registry.config_path = '/short'\n", "", "/short"},
          {{2, 0, 5}, two + older, other, "/old"},
          {{2, 1, 4}, two + newer, "", "/new"},
          {{2, 1, 4}, three + newer, two + older, "/old"},
          {{2, 1, 4}, two + older, three, ""},  // The last format named stops the migration.
          {{2, 1, 4}, three + older, "", ""},
          {{2, 2, 0}, three, "", "/etc/containerd/certs.d:/etc/docker/certs.d"},
          {{2, 3, 4}, three + older, "", "/old"},
          {{2, 3, 4}, two + older, two + newer, "/new"},
      }));
  CAPTURE(version, main, drop_in);
  const test::TempDir root;
  test::write_file(root / "etc/config.toml", "imports = ['conf.*/*.toml']\n" + main);
  test::write_file(root / "etc/conf.d/a.toml", drop_in);
  const Tree node{root.path()};
  CHECK(read_containerd(node, {node, "/etc/config.toml", version}, version).config_path ==
        config_path);
}

TEST_CASE("what the plugins decide as they start is added to the files") {
  const std::string mirrors = images + "registry.mirrors.'*'.endpoint = ['https://m.test']\n";
  CHECK(containerd_with("").hosts_folders().empty());
  CHECK(containerd_with(images + "use_local_image_pull = true").hosts_folders() ==
        Names{"/etc/containerd/certs.d", "/etc/docker/certs.d"});
  CHECK(containerd_with(mirrors).refusal.empty());
  CHECK(containerd_with(mirrors).pulls_locally_because == "registry.mirrors");
  CHECK_FALSE(containerd_with(mirrors, {2, 2, 1}).refusal.empty());
  CHECK_FALSE(containerd_with(mirrors + "registry.config_path = '/a'").refusal.empty());
  CHECK_THROWS_WITH(containerd_with("imports = ['gone.toml']"), test::contains("/gone.toml"));
}

TEST_CASE("a short name means its alias, or else the name in each search registry") {
  const test::TempDir root;
  const auto meanings = [&root](const std::string& name) {
    Names names;
    for (const auto& one : ShortNames{Tree{root.path()}}.resolve(name)) names.push_back(one.name);
    return names;
  };
  CHECK(meanings("app").empty());

  const test::Path folder = root / "etc/containers";
  test::write_file(folder / "registries.conf", "[registries.search]\nregistries = ['old.test']");
  CHECK(meanings("app") == Names{"old.test/app:latest"});

  test::write_file(folder / "registries.conf.d/10.conf",
                   "unqualified-search-registries = ['a.test:5000/', 'docker.io']\n"
                   "[aliases]\n'team/tool' = 'b.test/tools/x'\napp = 'b.test/app'");
  test::write_file(folder / "registries.conf.d/20.conf", "[aliases]\napp = ''");
  test::write_file(folder / "registries.conf.d/30.conf.bak", "not TOML");
  CHECK(meanings("app:v1") == Names{"a.test:5000/app:v1", "docker.io/library/app:v1"});
  CHECK(meanings("team/tool:v2") == Names{"b.test/tools/x:v2"});

  test::write_file(folder / "registries.conf.d/40.conf", "not TOML");
  CHECK_THROWS_WITH(meanings("app"), test::contains("40.conf:1"));
}

TEST_CASE("an empty setting of CRI-O's is its default, and partial pulls are noticed") {
  CHECK(parse_crio("[crio.image]\nbig_files_temporary_dir = ''") == CrioConfig{});
  CHECK(parse_crio("[crio.image]\nbig_files_temporary_dir = '/big'").temporary_dir == "/big");

  const test::TempDir root;
  const Tree node{root.path()};
  CHECK_FALSE(pulls_partial_images(node));
  test::write_file(root / "usr/share/containers/storage.conf",
                   "[storage.options]\npull_options = {enable_partial_images = 'true'}");
  CHECK(pulls_partial_images(node));
  test::write_file(root / "etc/containers/storage.conf", "[storage]");
  CHECK_FALSE(pulls_partial_images(node));
}

}  // namespace
}  // namespace pulld::runtime_config
