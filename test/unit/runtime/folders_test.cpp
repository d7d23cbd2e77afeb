#include "runtime/crio/folders.hpp"

#include <boost/asio/io_context.hpp>
#include <fstream>
#include <vector>

#include "support/catch.hpp"
#include "support/files.hpp"

namespace pulld::runtime {
namespace {

const std::string one = "container_images_storage1";
const std::string two = "container_images_storage2";

struct Watch {
  Watch() { folders.watch(dir.path()); }

  void make(const std::string& folder) {
    std::filesystem::create_directory(dir / folder);
    folders.catch_up();
  }

  scheduler::Staged look(const std::string& folder = one) {
    folders.catch_up();
    return folders.measure(folder).value();
  }

  test::TempDir dir;
  boost::asio::io_context io;
  std::vector<std::string> events;
  StagingFolders folders{
      io,
      {.appeared = [this](const std::string& name) { events.push_back("+" + name); },
       .vanished = [this](
                       const std::string& name,
                       Bytes bytes) { events.push_back(std::to_string(bytes) + " in " + name); }}};
};

TEST_CASE("a blob is downloading while it is open to write, and unpacking while open to read") {
  Watch watch;
  watch.make(one);
  watch.make(two);
  watch.make("unrelated");
  CHECK(watch.look().streams == 0);

  std::ofstream download{watch.dir / one / "1"};
  download << "12345" << std::flush;
  CHECK(watch.look().bytes == 5);
  CHECK(watch.look().streams == 1);

  download << "678";
  download.close();
  CHECK(watch.look().streams == 0);
  CHECK(watch.look().left_to_unpack == 8);

  std::ifstream unpack{watch.dir / one / "1"};
  CHECK(watch.look().unpacking);
  CHECK_FALSE(watch.look().store_busy);
  CHECK(watch.look(two).store_busy);
  unpack.close();
  CHECK_FALSE(watch.look().unpacking);
  CHECK(watch.look().left_to_unpack == 0);

  std::filesystem::remove_all(watch.dir / one);
  watch.folders.catch_up();
  CHECK(watch.events == std::vector<std::string>{"+" + one, "+" + two, "8 in " + one});
}

TEST_CASE("a blob that came before its folder was watched is a stream only once it grows") {
  Watch watch;
  std::filesystem::create_directory(watch.dir / one);
  std::ofstream download{watch.dir / one / "1"};
  download << "123" << std::flush;
  CHECK(watch.look().bytes == 3);
  CHECK(watch.look().streams == 0);
  download << "4" << std::flush;
  CHECK(watch.look().streams == 1);
}

}  // namespace
}  // namespace pulld::runtime
