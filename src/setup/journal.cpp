#include "journal.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <system_error>

#include "edits.hpp"
#include "hosts_file.hpp"
#include "pulld/base/files.hpp"
#include "watch_files.hpp"
#include "writable.hpp"

namespace pulld::setup {

using nlohmann::json;

NLOHMANN_JSON_SERIALIZE_ENUM(Reader, {{Reader::pulld, "pulld"},
                                      {Reader::mirrors, "mirrors"},
                                      {Reader::runtime, "runtime"},
                                      {Reader::kubelet, "kubelet"},
                                      {Reader::systemd, "systemd"},
                                      {Reader::crictl, "crictl"},
                                      {Reader::watch, "watch"},
                                      {Reader::refresh, "refresh"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Mode, {{Mode::keep, "keep"},
                                    {Mode::observe, "observe"},
                                    {Mode::automatic, "auto"},
                                    {Mode::serial, "serial"},
                                    {Mode::parallel, "parallel"}})

namespace {

namespace fs = std::filesystem;

constexpr int format_version = 1;
constexpr const char* state_folder = "/var/lib/pulld-setup";
constexpr const char* journal_path = "/var/lib/pulld-setup/journal.json";

// JSON holds only Unicode and a file any bytes, so each byte is stored as the code point of its
// value.
json encode(const Content& bytes) {
  if (!bytes) return nullptr;
  std::string text;
  for (const unsigned char byte : *bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xc0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xbf : byte);
  }
  return text;
}

std::string decode(const json& stored) {
  const auto& text = stored.get_ref<const std::string&>();
  std::string bytes;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const auto lead = static_cast<unsigned char>(text[index]);
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (text[++index] & 0x3f));
  }
  return bytes;
}

Content decode_content(const json& stored) {
  return stored.is_null() ? Content{} : decode(stored);
}

// Outermost first.
std::vector<std::string> missing_folders(const Tree& node, const std::string& file) {
  std::vector<std::string> missing;
  for (auto folder = parent_of(node.resolve(file)); !node.exists(folder);
       folder = parent_of(folder)) {
    missing.insert(missing.begin(), folder);
  }
  return missing;
}

void make_folders(const Tree& node, const std::string& file) {
  for (const std::string& folder : missing_folders(node, file)) {
    fs::create_directory(node.on_disk(folder));
    fs::permissions(node.on_disk(folder), fs::perms{0755});
  }
}

// A file that is there keeps its owner, and gets no wider mode.
void replace_file(const std::string& path, const std::string& text, bool may_hold_secrets) {
  struct stat old {};
  const bool existed = ::stat(path.c_str(), &old) == 0;
  const mode_t mode = existed ? old.st_mode & 07777 : 0644;
  write_file_atomically(path, text, may_hold_secrets ? mode & 0700 : mode);
  if (existed && ::chown(path.c_str(), old.st_uid, old.st_gid) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot keep the owner of " + path);
  }
}

void put(const Tree& node, const std::string& path, Reader reader, const Content& content) {
  if (!content) {
    fs::remove(node.on_disk(path));
    return;
  }
  make_folders(node, path);
  const bool copies_variables =
      reader == Reader::watch && without_variable_values(content) != content;
  const bool copies_headers =
      reader == Reader::mirrors && without_header_values(content) != content;
  replace_file(node.on_disk(path), *content, copies_variables || copies_headers);
}

}  // namespace

bool affect_kubelet(const std::vector<Change>& changes) {
  return std::ranges::any_of(changes, [](const Change& change) {
    return change.reader == Reader::kubelet || change.reader == Reader::systemd;
  });
}

Journal::Journal(Tree node) : node_{std::move(node)} {
  loaded_ = node_.read(journal_path);
  try {
    if (loaded_) load(*loaded_);
  } catch (const json::exception& error) {
    // The library's own text could quote an original, and so a password.
    throw std::runtime_error(fmt::format(
        "{} is damaged (JSON error {}), so the node's originals are unknown; nothing was changed",
        journal_path, error.id));
  }
}

MarkedConfig Journal::as_marked_config(const std::string& path, const Entry& entry) const {
  std::error_code missing;
  const auto since = std::min(fs::last_write_time(node_.on_disk(path), missing), loaded_at_);
  return {node_, node_.read(path).value_or(""), entry.written, since};
}

std::vector<std::string> Journal::settings_that_stay() const {
  std::vector<std::string> notes;
  for (const auto& [path, entry] : entries_) {
    if (entry.reader != Reader::runtime || node_.read(path) == entry.original) continue;
    const std::string what = as_marked_config(path, entry).what_stays();
    if (!what.empty()) notes.push_back(fmt::format("{} {}.", path, what));
  }
  return notes;
}

Journal::Reverted Journal::revert(const std::string& path) const {
  Content current = node_.read(path);
  const auto found = entries_.find(path);
  if (!current || found == entries_.end()) return {std::move(current)};
  const Entry& entry = found->second;
  const MarkedConfig marked = as_marked_config(path, entry);
  if (current == entry.original || (is_as_written(path) && !marked.is_relied_on())) {
    return {entry.original};
  }
  // A registry's folder is shared ground: a file there without the header is someone else's.
  const bool wholly_own =
      entry.reader != Reader::mirrors && std::ranges::any_of(entry.written, is_own);
  if (wholly_own || is_own(current)) return {entry.original, true};
  std::string unmarked = marked.reverted();
  // `crictl config` drops comments, and with them the marks on the line that points at pulld.
  if (entry.reader == Reader::crictl && unmarked.find("/pulld.sock") != std::string::npos) {
    return {entry.original, true};
  }
  return {std::move(unmarked)};
}

Tree Journal::stock() const {
  Tree stock = node_;
  for (const auto& [path, entry] : entries_) stock.assume(path, revert(path).content);
  return stock;
}

std::vector<Change> Journal::changes_to(const std::map<std::string, PlannedFile>& files) const {
  std::vector<Change> changes;
  changes.reserve(files.size());
  for (const auto& [path, file] : files) {
    changes.push_back({path, file.reader, node_.read(path), file.text});
  }
  for (const auto& [path, entry] : entries_) {
    if (files.contains(path)) continue;
    changes.push_back({path, entry.reader, node_.read(path), revert(path).content});
  }
  // Only undo rewrites the runtime's config for the sake of the marks, since that asks for a
  // restart.
  const auto is_needless = [undoes = files.empty()](const Change& change) {
    if (undoes || change.reader != Reader::runtime || !change.before || !change.after) {
      return change.before == change.after;
    }
    return without_marks(*change.before) == without_marks(*change.after);
  };
  std::erase_if(changes, is_needless);
  std::ranges::stable_sort(changes, {}, &Change::reader);
  if (files.empty()) std::ranges::reverse(changes);
  return changes;
}

std::optional<std::string> Journal::apply(const Change& change) {
  const Reverted stock = revert(change.path);
  std::optional<std::string> copy;
  if (stock.loses_edit) copy = keep_copy(change.path, change.before.value_or(""));

  plan_folders(change.path);
  Entry& entry = entries_[change.path];
  entry = {.reader = change.reader, .original = stock.content};
  for (const Content& text : {change.before, change.after}) {
    if (text && text != stock.content) entry.written.push_back(*text);
  }
  save();

  applied_.push_back(change);
  put(node_, change.path, change.reader, change.after);
  std::erase_if(entry.written, [&](const std::string& text) { return text != change.after; });
  return copy;
}

void Journal::take_back() {
  for (auto change = applied_.rbegin(); change != applied_.rend(); ++change) {
    if (node_.read(change->path) != change->before) {
      put(node_, change->path, change->reader, change->before);
    }
  }
}

void Journal::forget_run() {
  for (const std::string& copy : copies_) fs::remove(node_.on_disk(copy));
  if (!loaded_) {
    if (node_.exists(journal_path)) fs::remove(node_.on_disk(journal_path));
  } else if (node_.read(journal_path) != loaded_) {
    make_folders(node_, journal_path);
    write_file_atomically(node_.on_disk(journal_path), *loaded_, 0600);
  }
  for (auto folder = new_folders_.rbegin(); folder != new_folders_.rend(); ++folder) {
    ::rmdir(node_.on_disk(*folder).c_str());
  }
}

bool Journal::is_as_written(const std::string& path) const {
  const auto found = entries_.find(node_.resolve(path));
  return found != entries_.end() && std::ranges::count(found->second.written, node_.read(path)) > 0;
}

bool Journal::has_file_for(Reader reader) const {
  return std::ranges::any_of(entries_, [&](const auto& entry) {
    return entry.second.reader == reader && node_.exists(entry.first);
  });
}

void Journal::check_writable(const std::vector<Change>& changes) const {
  if (changes.empty()) return;
  if (const auto why = why_unwritable(node_, journal_path)) throw std::runtime_error(*why);
  for (const Change& change : changes) {
    if (const auto why = why_unwritable(node_, change.path)) throw std::runtime_error(*why);
  }
}

void Journal::plan_folders(const std::string& file) {
  for (const std::string& folder : missing_folders(node_, file)) {
    created_folders_.insert(folder);
    new_folders_.insert(folder);
  }
}

void Journal::keep_folder(const std::string& folder) {
  created_folders_.erase(node_.resolve(folder));
}

void Journal::finish() {
  std::erase_if(entries_, [&](const auto& entry) {
    return revert(entry.first).content == node_.read(entry.first);
  });
  if (entries_.empty()) {
    fs::remove(node_.on_disk(journal_path));
    created_folders_.insert(node_.resolve(state_folder));
  }
  const std::vector<std::string> innermost_first(created_folders_.rbegin(),
                                                 created_folders_.rend());
  for (const std::string& folder : innermost_first) {
    if (::rmdir(node_.on_disk(folder).c_str()) == 0) created_folders_.erase(folder);
  }
  if (!entries_.empty()) save();
}

std::string Journal::keep_copy(const std::string& path, const std::string& text) {
  for (int number = 1;; ++number) {
    std::string copy = fmt::format("{}/{}.edited-{}", state_folder, name_of(path), number);
    if (node_.exists(copy)) continue;
    write_file_atomically(node_.on_disk(copy), text, 0600);
    copies_.push_back(copy);
    return copy;
  }
}

void Journal::load(const std::string& text) {
  const json stored = json::parse(text);
  if (stored.at("version") != format_version) {
    throw std::runtime_error(
        fmt::format("{} was written by another version of pullctl; use that one", journal_path));
  }
  choices = {.flavour = stored.at("flavour"),
             .mode = stored.at("mode"),
             .metrics_address = decode_content(stored.at("metricsAddress")),
             .lift_download_limit = stored.at("liftDownloadLimit"),
             .tune_runtime = stored.value("tuneRuntime", false),
             .fetch_in_parts = stored.value("fetchInParts", false),
             .watch_pods = stored.value("watchPods", true)};
  choices.edited_keys = stored.value("editedKeys", choices.edited_keys);
  loaded_at_ = fs::last_write_time(node_.on_disk(journal_path));
  for (const json& folder : stored.at("createdFolders")) created_folders_.insert(decode(folder));
  for (const json& file : stored.at("files")) {
    Entry& entry = entries_[node_.resolve(decode(file.at("path")))];
    entry = {.reader = file.at("reader"), .original = decode_content(file.at("original"))};
    for (const json& written : file.at("written")) entry.written.push_back(decode(written));
  }
  for (const auto& [path, entry] : entries_) {
    if (entry.reader != Reader::runtime) continue;
    choices.edited_keys.merge(as_marked_config(path, entry).edited_keys());
  }
}

void Journal::save() {
  plan_folders(journal_path);
  make_folders(node_, journal_path);

  json stored{{"version", format_version},
              {"flavour", choices.flavour},
              {"mode", choices.mode},
              {"metricsAddress", encode(choices.metrics_address)},
              {"liftDownloadLimit", choices.lift_download_limit},
              {"tuneRuntime", choices.tune_runtime},
              {"fetchInParts", choices.fetch_in_parts},
              {"watchPods", choices.watch_pods},
              {"editedKeys", choices.edited_keys},
              {"createdFolders", json::array()},
              {"files", json::array()}};
  for (const auto& folder : created_folders_) stored["createdFolders"].push_back(encode(folder));
  for (const auto& [path, entry] : entries_) {
    json written = json::array();
    for (const std::string& text : entry.written) written.push_back(encode(text));
    stored["files"].push_back({{"path", encode(path)},
                               {"reader", entry.reader},
                               {"original", encode(entry.original)},
                               {"written", std::move(written)}});
  }
  write_file_atomically(node_.on_disk(journal_path), stored.dump(2) + '\n', 0600);
}

}  // namespace pulld::setup
