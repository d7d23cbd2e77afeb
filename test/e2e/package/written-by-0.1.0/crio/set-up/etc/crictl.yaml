runtime-endpoint: unix:///run/crio/crio.sock  # added by pullctl setup
image-endpoint: unix:///run/pulld/pulld.sock  # added by pullctl setup
