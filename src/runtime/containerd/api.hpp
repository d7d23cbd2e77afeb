#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "client.hpp"
#include "content.hpp"
#include "pulld/privacy/store.hpp"

namespace pulld::runtime {

// The header that makes containerd put all that a call creates under this lease.
rpc::Headers lease_header(const std::string& lease);

// Names of ingests. Two images can give one layer different ones.
using Refs = std::set<std::string>;

// The blob that an ingest of this name is for.
std::string digest_of(const std::string& ref);

// containerd's own API, in the namespace that its CRI uses.
class Containerd {
 public:
  // The value is empty unless the status is ok.
  template <class Value>
  using Got = std::function<void(const rpc::Status&, Value)>;
  using Done = std::function<void(const rpc::Status&)>;

  explicit Containerd(Client& client) : client_{client} {}

  void version(rpc::Deadline deadline, Got<std::string> done);

  void list_leases(rpc::Deadline deadline, Got<std::vector<LeaseInfo>> done);
  void create_lease(const std::string& id, LeasePurpose purpose, WallTime expiry,
                    rpc::Deadline deadline, Done done);
  // It holds nothing, and does not expire.
  void create_mark(const privacy::Mark& mark, rpc::Deadline deadline, Done done);
  void delete_lease(const std::string& id, rpc::Deadline deadline, Done done);
  // The same, but answers only after the garbage collection that follows.
  void delete_lease_and_collect(const std::string& id, rpc::Deadline deadline, Done done);
  void holdings(const std::string& lease, rpc::Deadline deadline, Got<Holdings> done);
  void held_refs(const std::string& lease, rpc::Deadline deadline, Got<Refs> done);
  void delete_resource(const std::string& lease, const Resource& resource, rpc::Deadline deadline,
                       Done done);

  // The ingests that have any bytes.
  void partial_refs(rpc::Deadline deadline, Got<Refs> done);
  void ingests(rpc::Deadline deadline, Got<Ingests> done);
  void blob_info(const std::string& digest, rpc::Deadline deadline, Got<BlobInfo> done);
  void read_blob(const std::string& digest, rpc::Deadline deadline, Got<std::string> done);
  // Unlike an Abort it takes the ingest's lock, so it fails rather than harm a pull that writes.
  void empty_ingest(const std::string& ref, const std::string& lease, rpc::Deadline deadline,
                    Done done);

  // An empty one, which goes with the lease.
  void prepare_snapshot(const Snapshot& snapshot, const std::string& lease, rpc::Deadline deadline,
                        Done done);
  // containerd walks the snapshot's whole tree for this.
  void usage(const Snapshot& snapshot, rpc::Deadline deadline, Got<Bytes> done);

 private:
  Client& client_;
};

}  // namespace pulld::runtime
