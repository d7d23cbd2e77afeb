# Files in /etc/pulld/config.d override this one, among them 10-setup.yaml from `pullctl setup`.
# `systemctl reload pulld` applies a change, and `pullctl config` shows every setting in force.
apiVersion: pulld.config/v1
kind: PulldConfiguration

# auto: as many downloads as fill the link, the most urgent and shortest first.
# true: one at a time. false: up to maxParallelImagePulls, or all at once.
serializeImagePulls: auto
