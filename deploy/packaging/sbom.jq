# Makes the CycloneDX document from the two tables that the script sbom has gathered.

def rows: split("\n") | map(select(. != "") | split("\t"));
def hashes: [{alg: "SHA-256", content: .}];
def as_component: {type: "file", name: .path, hashes: (.sha256 | hashes)};
def is_own: .name | IN("pulld", "pulld-watch", "pullctl", "exchange");
def layer: if startswith("sha256:") then split("/")[0] else null end;
def comes_from($row): .name == $row.file and .architecture == $row.architecture and .layer == $row.layer;

# Scanners look for Debian's advisories by the source package, which they read from `upstream`.
def purl:
  "pkg:deb/debian/\(.package | @uri)@\(.version | @uri)?arch=\(.architecture)&distro=\($distribution)"
  + "&upstream=\("\(.source)@\(.source_version)" | @uri)";

($binaries | rows | map({path: .[0], name: (.[0] | split("/") | last), layer: (.[0] | layer),
                          architecture: .[1], sha256: .[2]})) as $files
| ($index | rows | map({package: .[0], version: .[1], architecture: .[2], source: .[3],
                        source_version: .[4], file: .[5], layer: (.[6] | layer)})) as $rows
| [$files[] | select(is_own or any(comes_from($rows[]); .) | not) | .path] as $unknown
| if $rows == [] then error("\($name) has no index.tsv")
  elif $unknown != [] then error("nothing in \($name) accounts for \($unknown | join(", "))")
  else . end
| ($rows | group_by(purl) | map(. as $group | first | {
    type: "library",
    "bom-ref": purl,
    name: .package,
    version,
    purl: purl,
    supplier: {name: "Debian"},
    description: (if all($group[]; .file == "-") then "Code from its headers is compiled into the programs."
                  else "Files of it are included." end),
    components: [$files[] | select(any(comes_from($group[]); .)) | as_component]
  })) as $libraries
| {
    bomFormat: "CycloneDX",
    specVersion: "1.5",
    version: 1,
    metadata: {
      component: {
        type: (if $name | endswith(".tar") then "container" else "application" end),
        "bom-ref": "pulld",
        name: "pulld",
        version: $version,
        hashes: ($sha256 | hashes),
        properties: [{name: "pulld:artefact", value: $name},
                     {name: "pulld:depends", value: $depends} | select(.value != "")],
        components: [$files[] | select(is_own) | as_component]
      }
    },
    components: $libraries,
    dependencies: [{ref: "pulld", dependsOn: [$libraries[].purl]}]
  }
