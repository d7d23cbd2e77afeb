#pragma once

#include <cstddef>

#include "pulld/base/units.hpp"

// Hard limits, far above real use. docs/reliability.md says what happens past each.
namespace pulld::limits {

inline constexpr std::size_t waiting_callers = 10'000;
// Further places that only critical pulls may take.
inline constexpr std::size_t critical_reserve = 1'000;

// The size of all waiting callers' requests together, and the further room for critical pulls.
inline constexpr std::size_t waiting_request_bytes = 128 * mebibyte;
inline constexpr std::size_t critical_reserve_bytes = 32 * mebibyte;

// What pulld keeps of pulld-watch's pods. Further images are left to the kubelet's own calls.
inline constexpr std::size_t known_pods = 2'048;
inline constexpr std::size_t prefetches_per_pod = 32;
inline constexpr std::size_t logins_per_prefetch = 8;
inline constexpr std::size_t remembered_gone_pods = 4'096;
// Messages that pulld-watch has not read. Past this its stream is closed.
inline constexpr std::size_t watch_backlog = 16'384;

// Open connections to pulld's socket. The kubelet opens one.
inline constexpr std::size_t connections = 1'024;

inline constexpr int message_bytes = 16 * mebibyte;
// One call's headers, or its error text.
inline constexpr int metadata_bytes = 256 * kibibyte;
// How long a call that passes through waits for a runtime that is away.
inline constexpr Duration runtime_wait = std::chrono::seconds{10};

// Leases that no caller waits for: how many, for how long, and on how much disk. They hold nothing
// when the image filesystem has less than the given share free.
// A backstop for a pulld that never comes back. A lease's labels cannot be changed.
inline constexpr Duration lease_time = std::chrono::hours{24};
inline constexpr std::size_t idle_leases = 256;
inline constexpr Duration idle_lease_time = std::chrono::minutes{10};
inline constexpr Bytes idle_lease_bytes = 10 * gibibyte;
inline constexpr int idle_lease_disk_percent = 5;
inline constexpr int idle_lease_free_percent = 15;
inline constexpr std::size_t pending_lease_deletions = 16'384;

inline constexpr Bytes manifest_bytes = 4 * mebibyte;
inline constexpr std::size_t manifest_nesting = 32;
inline constexpr std::size_t manifest_layers = 4'096;
// The sum of a manifest's layer sizes. Low enough to be added up over every waiting pull.
inline constexpr Bytes image_bytes = 16'384 * gibibyte;

// The size and the depth of one config file.
inline constexpr std::size_t config_bytes = mebibyte;
inline constexpr int config_nesting = 64;
// The memory that its tree may take once aliases are expanded.
inline constexpr std::size_t config_tree_bytes = 16 * mebibyte;
inline constexpr std::size_t config_drop_ins = 256;

inline constexpr std::size_t remembered_digests = 4'096;
inline constexpr std::size_t remembered_layers = 16'384;
// Of each registry: the images and pods that have met a lasting fault.
inline constexpr std::size_t remembered_failures = 1'024;
inline constexpr std::size_t remembered_registries = 256;

// The size of one name or error in a log line, the status or the history.
inline constexpr std::size_t shown_text_bytes = 2 * kibibyte;
inline constexpr std::size_t log_backlog_bytes = 2 * mebibyte;
inline constexpr std::size_t registry_labels = 20;

// The finished pulls that the engine can look back on.
inline constexpr std::size_t history_pulls = 256;
inline constexpr std::size_t history_errors_per_pull = 10;
// The pulls that `pullctl history` lists: all of them, and the pods of one.
inline constexpr std::size_t history_bytes = 4 * mebibyte;
inline constexpr std::size_t history_pod_bytes = 192 * kibibyte;
// The file is only appended to, and is written afresh when it reaches this size.
inline constexpr std::size_t history_file_bytes = 8 * mebibyte;
// What may wait for a slow disk. Past this the file is written afresh too.
inline constexpr std::size_t history_backlog_bytes = mebibyte;
// How far `pullctl report` can look back, and over how many restarts and changes of mode.
inline constexpr Duration report_time = std::chrono::days{30};
inline constexpr std::size_t report_runs = 1'024;

inline constexpr std::size_t http_connections = 32;
inline constexpr std::uint32_t http_request_bytes = 8 * kibibyte;
inline constexpr Duration http_exchange_time = std::chrono::seconds{5};

// The rest are pulld-watch's. docs/pulld-watch.md says what happens past each.

// One pod as JSON, and the values that are read from one document.
inline constexpr std::size_t api_object_bytes = mebibyte;
inline constexpr std::size_t json_values = 16'384;
inline constexpr std::size_t json_nesting = 32;
// Any answer but a list or a watch, and the headers of any answer.
inline constexpr std::size_t api_reply_bytes = 256 * kibibyte;
inline constexpr std::uint32_t api_header_bytes = 64 * kibibyte;
inline constexpr std::size_t idle_api_connections = 2;

// Pods that have not ended, and all pods. Of one that has ended only the UID is kept.
inline constexpr std::size_t watched_live_pods = 2'048;
inline constexpr std::size_t watched_pods = 16'384;
// What is kept of one pod.
inline constexpr std::size_t object_name_bytes = 253;
inline constexpr std::size_t pod_image_name_bytes = 8 * kibibyte;
inline constexpr std::size_t pod_pull_secrets = 32;
inline constexpr std::size_t pod_label_value_bytes = kibibyte;
inline constexpr std::size_t pod_label_bytes = 4 * kibibyte;

inline constexpr std::size_t open_login_queries = 1'024;
inline constexpr Duration login_query_time = std::chrono::seconds{10};
inline constexpr std::size_t logins_per_query = 32;
inline constexpr std::size_t parallel_secret_reads = 4;
inline constexpr std::size_t cached_secret_bytes = mebibyte;
inline constexpr Duration cached_secret_time = std::chrono::seconds{10};

// The runs and the cached answers are counted for each credential provider.
inline constexpr Duration plugin_time = std::chrono::minutes{1};
inline constexpr std::size_t plugin_output_bytes = 256 * kibibyte;
inline constexpr std::size_t parallel_plugin_runs = 4;
inline constexpr std::size_t cached_plugin_answers = 256;

inline constexpr std::size_t event_message_bytes = kibibyte;

}  // namespace pulld::limits
