#include "api.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "proto/containerd.pb.h"
#include "pulld/base/limits.hpp"

namespace pulld::runtime {
namespace {

namespace api = pulld::containerd;

constexpr std::string_view purpose_label = "pulld/purpose";
constexpr std::string_view image_label = "pulld/image";
constexpr std::string_view public_label = "pulld/public.";  // An image's id follows.

rpc::CallOptions options(std::string_view method, rpc::Deadline deadline) {
  return {.method = "/containerd.services." + std::string{method},
          .headers = {{"containerd-namespace", "k8s.io"}},
          .deadline = deadline};
}

rpc::CallOptions under(const std::string& lease, rpc::CallOptions call) {
  call.headers.push_back(lease_header(lease).front());
  return call;
}

rpc::Status malformed() {
  return {.code = rpc::Code::internal, .message = "containerd's reply does not parse"};
}

template <class Response, class Value>
rpc::Respond decoded(Value (*convert)(const Response&), Containerd::Got<Value> done) {
  return [convert, done = std::move(done)](const rpc::Reply& reply) {
    if (!reply.status.ok()) return done(reply.status, {});
    Response response;
    if (!response.ParseFromString(reply.body)) return done(malformed(), {});
    done(reply.status, convert(response));
  };
}

rpc::Respond status_only(Containerd::Done done) {
  return [done = std::move(done)](const rpc::Reply& reply) { done(reply.status); };
}

std::string lease_request(const std::string& id, bool sync = false) {
  api::LeaseRequest request;
  request.set_id(id);
  request.set_sync(sync);
  return request.SerializeAsString();
}

std::string content_request(const std::string& digest) {
  api::ContentRequest request;
  request.set_digest(digest);
  return request.SerializeAsString();
}

std::string snapshot_request(const Snapshot& snapshot) {
  api::SnapshotRequest request;
  request.set_snapshotter(snapshot.snapshotter);
  request.set_key(snapshot.key);
  return request.SerializeAsString();
}

std::string rfc3339(WallTime time) {
  return fmt::format("{:%FT%TZ}", fmt::gmtime(WallTime::clock::to_time_t(time)));
}

WallTime to_time(const api::Timestamp& stamp) {
  constexpr std::int64_t latest = 8'000'000'000;  // Nanoseconds overflow soon after.
  return WallTime{std::chrono::seconds{std::clamp<std::int64_t>(stamp.seconds(), 0, latest)} +
                  std::chrono::nanoseconds{stamp.nanos()}};
}

Bytes to_size(std::int64_t size) {
  return std::clamp<Bytes>(size, 0, limits::image_bytes);
}

IngestKind kind_of(std::string_view ref) {
  const bool metadata =
      ref.starts_with("index-") || ref.starts_with("manifest-") || ref.starts_with("config-");
  return metadata ? IngestKind::metadata : IngestKind::layer;
}

std::string to_version(const api::VersionResponse& response) {
  return response.version();
}

std::string_view name_of(LeasePurpose purpose) {
  if (purpose == LeasePurpose::mark) return "mark";
  return purpose == LeasePurpose::cleanup ? "cleanup" : "pull";
}

void add_label(api::CreateLeaseRequest& request, std::string_view key, std::string_view value) {
  api::Label& label = *request.add_labels();
  label.set_key(std::string{key});
  label.set_value(std::string{value});
}

LeasePurpose purpose_of(const api::ListLeasesResponse::Lease& lease) {
  for (const auto& label : lease.labels()) {
    if (label.key() != purpose_label) continue;
    for (const auto known : {LeasePurpose::pull, LeasePurpose::cleanup, LeasePurpose::mark}) {
      if (label.value() == name_of(known)) return known;
    }
    return LeasePurpose::unknown;
  }
  return LeasePurpose::pull;
}

std::vector<LeaseInfo> to_leases(const api::ListLeasesResponse& response) {
  std::vector<LeaseInfo> leases;
  for (const auto& lease : response.leases()) {
    LeaseInfo info{lease.id(), to_time(lease.created_at()), purpose_of(lease)};
    for (const auto& label : lease.labels()) {
      if (label.key() == image_label) info.image = label.value();
      if (label.key().starts_with(public_label)) {
        info.public_ids.insert(label.key().substr(public_label.size()));
      }
    }
    leases.push_back(std::move(info));
  }
  return leases;
}

Holdings to_holdings(const api::ListResourcesResponse& response) {
  constexpr std::string_view snapshots = "snapshots/";
  Holdings holdings;
  for (const auto& resource : response.resources()) {
    if (resource.type() == "content") {
      holdings.blobs.insert(resource.id());
    } else if (resource.type() == "ingests") {
      holdings.ingests.emplace(digest_of(resource.id()), kind_of(resource.id()));
    } else if (resource.type() == "images") {
      holdings.images.insert(resource.id());
    } else if (resource.type().starts_with(snapshots)) {
      holdings.snapshots.insert({resource.type().substr(snapshots.size()), resource.id()});
    }
  }
  return holdings;
}

Refs to_held_refs(const api::ListResourcesResponse& response) {
  Refs refs;
  for (const auto& resource : response.resources()) {
    if (resource.type() == "ingests") refs.insert(resource.id());
  }
  return refs;
}

Refs to_partial_refs(const api::ListStatusesResponse& response) {
  Refs refs;
  for (const auto& status : response.statuses()) {
    if (status.offset() > 0) refs.insert(status.ref());
  }
  return refs;
}

Ingests to_ingests(const api::ListStatusesResponse& response) {
  Ingests ingests;
  for (const auto& status : response.statuses()) {
    const Ingest ingest{to_size(status.offset()), to_size(status.total()),
                        to_time(status.updated_at()), to_time(status.started_at())};
    // One blob can have ingests under several refs; the one written last is the live one.
    Ingest& known = ingests[digest_of(status.ref())];
    if (ingest.updated_at >= known.updated_at) known = ingest;
  }
  return ingests;
}

BlobInfo to_info(const api::InfoResponse& response) {
  const auto& labels = response.info().labels();
  const auto has = [&labels](std::string_view prefix) {
    return std::any_of(labels.begin(), labels.end(),
                       [prefix](const auto& label) { return label.key().starts_with(prefix); });
  };
  BlobInfo info{.size = to_size(response.info().size()),
                .created_at = to_time(response.info().created_at()),
                .has_references = has("containerd.io/gc.ref."),
                .from_registry = has("containerd.io/distribution.source.")};
  for (const auto& label : labels) {
    if (label.key() == "containerd.io/gc.ref.content.config") info.config = label.value();
  }
  if (!info.config.empty()) {
    info.layer_blobs =
        has("containerd.io/gc.ref.content.l.") ? LayerBlobs::kept : LayerBlobs::discarded;
  }
  return info;
}

Bytes to_usage(const api::UsageResponse& response) {
  return to_size(response.size());
}

}  // namespace

// An ingest's ref is "KIND-DIGEST" or "KIND-NAME@DIGEST".
std::string digest_of(const std::string& ref) {
  const auto at = ref.rfind('@');
  return ref.substr((at == std::string::npos ? ref.find('-') : at) + 1);
}

rpc::Headers lease_header(const std::string& lease) {
  return {{"containerd-lease", lease}};
}

void Containerd::version(rpc::Deadline deadline, Got<std::string> done) {
  client_.call(options("version.v1.Version/Version", deadline), std::string{},
               decoded(to_version, std::move(done)));
}

void Containerd::list_leases(rpc::Deadline deadline, Got<std::vector<LeaseInfo>> done) {
  client_.call(options("leases.v1.Leases/List", deadline), std::string{},
               decoded(to_leases, std::move(done)));
}

void Containerd::create_lease(const std::string& id, LeasePurpose purpose, WallTime expiry,
                              rpc::Deadline deadline, Done done) {
  api::CreateLeaseRequest request;
  request.set_id(id);
  add_label(request, "containerd.io/gc.expire", rfc3339(expiry));
  add_label(request, purpose_label, name_of(purpose));
  client_.call(options("leases.v1.Leases/Create", deadline), request.SerializeAsString(),
               status_only(std::move(done)));
}

void Containerd::create_mark(const privacy::Mark& mark, rpc::Deadline deadline, Done done) {
  api::CreateLeaseRequest request;
  request.set_id(mark.key);
  add_label(request, purpose_label, name_of(LeasePurpose::mark));
  add_label(request, image_label, mark.name);
  for (const std::string& id : mark.public_ids) {
    add_label(request, std::string{public_label} + id, "true");
  }
  client_.call(options("leases.v1.Leases/Create", deadline), request.SerializeAsString(),
               status_only(std::move(done)));
}

void Containerd::delete_lease(const std::string& id, rpc::Deadline deadline, Done done) {
  client_.call(options("leases.v1.Leases/Delete", deadline), lease_request(id),
               status_only(std::move(done)));
}

void Containerd::delete_lease_and_collect(const std::string& id, rpc::Deadline deadline,
                                          Done done) {
  client_.call(options("leases.v1.Leases/Delete", deadline), lease_request(id, true),
               status_only(std::move(done)));
}

void Containerd::holdings(const std::string& lease, rpc::Deadline deadline, Got<Holdings> done) {
  client_.call(options("leases.v1.Leases/ListResources", deadline), lease_request(lease),
               decoded(to_holdings, std::move(done)));
}

void Containerd::held_refs(const std::string& lease, rpc::Deadline deadline, Got<Refs> done) {
  client_.call(options("leases.v1.Leases/ListResources", deadline), lease_request(lease),
               decoded(to_held_refs, std::move(done)));
}

void Containerd::delete_resource(const std::string& lease, const Resource& resource,
                                 rpc::Deadline deadline, Done done) {
  api::DeleteResourceRequest request;
  request.set_id(lease);
  request.mutable_resource()->set_type(resource.type);
  request.mutable_resource()->set_id(resource.id);
  client_.call(options("leases.v1.Leases/DeleteResource", deadline), request.SerializeAsString(),
               status_only(std::move(done)));
}

void Containerd::partial_refs(rpc::Deadline deadline, Got<Refs> done) {
  client_.call(options("content.v1.Content/ListStatuses", deadline), std::string{},
               decoded(to_partial_refs, std::move(done)));
}

void Containerd::ingests(rpc::Deadline deadline, Got<Ingests> done) {
  client_.call(options("content.v1.Content/ListStatuses", deadline), std::string{},
               decoded(to_ingests, std::move(done)));
}

void Containerd::blob_info(const std::string& digest, rpc::Deadline deadline, Got<BlobInfo> done) {
  client_.call(options("content.v1.Content/Info", deadline), content_request(digest),
               decoded(to_info, std::move(done)));
}

void Containerd::read_blob(const std::string& digest, rpc::Deadline deadline,
                           Got<std::string> done) {
  auto join = [done = std::move(done)](const rpc::Status& status,
                                       const std::vector<std::string>& messages) {
    if (!status.ok()) return done(status, {});
    std::string content;
    for (const std::string& message : messages) {
      api::ReadResponse part;
      if (!part.ParseFromString(message)) return done(malformed(), {});
      content += part.data();
    }
    done(status, std::move(content));
  };
  client_.collect(options("content.v1.Content/Read", deadline), content_request(digest),
                  std::move(join));
}

void Containerd::empty_ingest(const std::string& ref, const std::string& lease,
                              rpc::Deadline deadline, Done done) {
  api::WriteRequest request;
  request.set_action(api::WriteRequest::WRITE);
  request.set_ref(ref);
  // Without it, a layer that another pull has just finished would get a new ingest.
  request.set_expected(digest_of(ref));
  client_.collect(under(lease, options("content.v1.Content/Write", deadline)),
                  request.SerializeAsString(),
                  [done = std::move(done)](const rpc::Status& status, const auto& /*replies*/) {
                    done(status);
                  });
}

void Containerd::prepare_snapshot(const Snapshot& snapshot, const std::string& lease,
                                  rpc::Deadline deadline, Done done) {
  client_.call(under(lease, options("snapshots.v1.Snapshots/Prepare", deadline)),
               snapshot_request(snapshot), status_only(std::move(done)));
}

void Containerd::usage(const Snapshot& snapshot, rpc::Deadline deadline, Got<Bytes> done) {
  client_.call(options("snapshots.v1.Snapshots/Usage", deadline), snapshot_request(snapshot),
               decoded(to_usage, std::move(done)));
}

}  // namespace pulld::runtime
