#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "proto/history.pb.h"

// The history on disk is a series of frames, so that damage costs only the entries that it hits.
// A frame is the bytes F5 'P' 'H' '1', the entry's size and its CRC-32, each in four bytes with
// the lowest first, and then the entry. No UTF-8 text has the byte F5.
namespace pulld::telemetry {

namespace stored = history::v1;

void append_frame(std::string& frames, const stored::Entry& entry);

// Returns the number of bytes that belong to no sound frame.
std::size_t read_frames(std::string_view frames,
                        const std::function<void(const stored::Entry&)>& visit);

// Every function but last_pull_id() throws std::system_error.
class HistoryFile {
 public:
  explicit HistoryFile(const std::string& state_directory);

  [[nodiscard]] const std::string& path() const { return path_; }

  // Reads only the end of the file, unless that is damaged. It is 0 if there is none to be read.
  [[nodiscard]] std::uint64_t last_pull_id() const;
  // Empty if there is no file yet.
  [[nodiscard]] std::string read() const;

  [[nodiscard]] bool has_room_for(std::size_t bytes) const;
  // Takes what it has written off `frames`, so that a later call can go on in mid-frame.
  void append(std::string& frames) const;
  void replace(std::string_view frames) const;

 private:
  std::string folder_;
  std::string path_;
};

}  // namespace pulld::telemetry
