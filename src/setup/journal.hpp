#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "marked_config.hpp"
#include "plan.hpp"

namespace pulld::setup {

struct Change {
  std::string path;
  Reader reader;
  Content before;
  Content after;
};

bool affect_kubelet(const std::vector<Change>& changes);

// What setup changed, and what was there before. Each file's original is on disk before the file
// is touched, so an interrupted run can be repeated or undone.
class Journal {
 public:
  explicit Journal(Tree node);

  Choices choices;

  // The node without setup's changes, but with what others have changed since.
  Tree stock() const;

  // A sentence for each of the runtime's files in which stock() still has a setting of setup's.
  std::vector<std::string> settings_that_stay() const;

  // From the node as it is to the stock node plus `files`, in the order to apply them.
  std::vector<Change> changes_to(const std::map<std::string, PlannedFile>& files) const;

  // Whether a file that setup wrote for this reader is there.
  bool has_file_for(Reader reader) const;

  bool is_as_written(const std::string& path) const;
  // Whether someone has edited a file that is wholly setup's.
  bool was_edited(const std::string& path) const { return revert(path).loses_edit; }

  // Throws std::runtime_error if one of the files, or the journal itself, cannot be written.
  void check_writable(const std::vector<Change>& changes) const;

  // Returns where it kept a copy of the file, if someone's edit of it would else be lost.
  std::optional<std::string> apply(const Change& change);

  // Forgets the files that are stock again and removes the empty folders that setup made. With
  // nothing left, the journal goes too.
  void finish();
  // Leaves a folder that setup made to whoever has come to need it.
  void keep_folder(const std::string& folder);

  // These two return to the node as this object found it: first the files, and then the journal and
  // the folders, once no loaded unit needs them. The object is of no use afterwards.
  void take_back();
  void forget_run();

 private:
  struct Entry {
    Reader reader = Reader::pulld;
    Content original;
    std::vector<std::string> written;  // Two, while one is replacing the other.
  };
  struct Reverted {
    Content content;
    bool loses_edit = false;
  };

  MarkedConfig as_marked_config(const std::string& path, const Entry& entry) const;
  Reverted revert(const std::string& path) const;
  std::string keep_copy(const std::string& path, const std::string& text);
  void plan_folders(const std::string& file);
  void load(const std::string& text);
  void save();

  Tree node_;
  std::map<std::string, Entry> entries_;
  std::set<std::string> created_folders_;

  // What this object found, and has done since.
  Content loaded_;
  std::filesystem::file_time_type loaded_at_ = std::filesystem::file_time_type::max();
  std::vector<Change> applied_;
  std::vector<std::string> copies_;
  std::set<std::string> new_folders_;
};

}  // namespace pulld::setup
