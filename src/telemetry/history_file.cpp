#include "history_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "pulld/base/files.hpp"
#include "pulld/base/limits.hpp"

namespace pulld::telemetry {
namespace {

constexpr std::string_view marker = "\xF5PH1";
constexpr std::size_t number_bytes = 4;
constexpr std::size_t header_bytes = marker.size() + 2 * number_bytes;

void append_number(std::string& out, std::size_t number) {
  for (std::size_t i = 0; i < number_bytes; ++i) out += static_cast<char>(number >> (8 * i));
}

std::size_t number_at(std::string_view bytes, std::size_t at) {
  std::size_t number = 0;
  for (std::size_t i = 0; i < number_bytes; ++i) {
    number |= std::size_t{static_cast<unsigned char>(bytes[at + i])} << (8 * i);
  }
  return number;
}

std::uint32_t checksum(std::string_view bytes) {
  boost::crc_32_type crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return crc.checksum();
}

// The size of the frame that `bytes` starts with; 0 if it is damaged.
std::size_t read_frame(std::string_view bytes, stored::Entry& entry) {
  if (bytes.size() < header_bytes) return 0;
  const std::size_t size = number_at(bytes, marker.size());
  if (size > bytes.size() - header_bytes) return 0;
  const std::string_view payload = bytes.substr(header_bytes, size);
  const bool sound = checksum(payload) == number_at(bytes, marker.size() + number_bytes) &&
                     entry.ParseFromArray(payload.data(), static_cast<int>(size));
  return sound ? header_bytes + size : 0;
}

[[noreturn]] void fail_to_write(const std::string& path) {
  const int error = errno;
  throw std::system_error{error, std::generic_category(), "cannot write " + path};
}

void make_folder(const std::string& path) {
  if (::mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) fail_to_write(path);
}

}  // namespace

void append_frame(std::string& frames, const stored::Entry& entry) {
  const std::string payload = entry.SerializeAsString();
  frames += marker;
  append_number(frames, payload.size());
  append_number(frames, checksum(payload));
  frames += payload;
}

std::size_t read_frames(std::string_view frames,
                        const std::function<void(const stored::Entry&)>& visit) {
  std::size_t damaged = frames.size();
  stored::Entry entry;
  for (std::size_t at = frames.find(marker); at != std::string_view::npos;) {
    const std::size_t size = read_frame(frames.substr(at), entry);
    if (size > 0) visit(entry);
    damaged -= size;
    at = frames.find(marker, at + std::max<std::size_t>(size, 1));
  }
  return damaged;
}

// A later format takes another name, so that a downgrade leaves its file alone.
HistoryFile::HistoryFile(const std::string& state_directory)
    : folder_{state_directory + "/history"}, path_{folder_ + "/v1"} {}

std::uint64_t HistoryFile::last_pull_id() const {
  const Descriptor file{::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  const off_t size = file ? ::lseek(file.get(), 0, SEEK_END) : 0;
  std::uint64_t last = 0;
  for (const off_t wanted : {off_t{16 * kibibyte}, off_t{limits::history_file_bytes}}) {
    std::string tail(std::clamp<off_t>(size, 0, wanted), '\0');
    if (::pread(file.get(), tail.data(), tail.size(), size - std::ssize(tail)) <= 0) break;
    bool found = false;
    read_frames(tail, [&](const stored::Entry& entry) {
      last = std::max({last, entry.last_pull_id(), entry.pull().id()});
      found |= entry.last_pull_id() > 0;
    });
    if (found) break;
  }
  return last;
}

std::string HistoryFile::read() const {
  try {
    return read_file(path_, limits::history_file_bytes);
  } catch (const std::system_error& error) {
    if (error.code() != std::errc::no_such_file_or_directory) throw;
    return {};
  }
}

bool HistoryFile::has_room_for(std::size_t bytes) const {
  std::error_code missing;
  const std::uintmax_t size = std::filesystem::file_size(path_, missing);
  return missing || size + bytes <= limits::history_file_bytes;
}

// There is no fsync: while images are unpacked it would hold up the file system's other writers.
void HistoryFile::append(std::string& frames) const {
  make_folder(folder_);
  const Descriptor file{
      ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0600)};
  if (!file) fail_to_write(path_);
  while (!frames.empty()) {
    const ssize_t count = ::write(file.get(), frames.data(), frames.size());
    if (count < 0 && errno != EINTR) fail_to_write(path_);
    if (count > 0) frames.erase(0, count);
  }
}

void HistoryFile::replace(std::string_view frames) const {
  make_folder(folder_);
  // A crash in an earlier call has left its temporary file.
  for (const auto& file : std::filesystem::directory_iterator{folder_}) {
    if (file.path().filename().string().starts_with(".pulld-")) std::filesystem::remove(file);
  }
  write_file_atomically(path_, frames, 0600);
}

}  // namespace pulld::telemetry
