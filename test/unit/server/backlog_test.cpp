#include "server/backlog.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <numeric>
#include <vector>

#include "support/catch.hpp"

namespace pulld::server {
namespace {

TEST_CASE("other work waits for one task of a backlog, however long that is") {
  boost::asio::io_context io;
  Backlog backlog{io};
  std::vector<int> done;
  std::vector<int> all(10'000);
  std::iota(all.begin(), all.end(), 0);
  for (const int task : all) backlog.add([&done, task] { done.push_back(task); });

  std::vector<std::size_t> waited_for;
  boost::asio::post(io, [&] {
    waited_for.push_back(done.size());
    boost::asio::post(io, [&] { waited_for.push_back(done.size()); });
  });
  io.run();

  CHECK(waited_for == std::vector<std::size_t>{1, 2});
  CHECK(done == all);
}

TEST_CASE("a task that is added by another runs once, after it") {
  boost::asio::io_context io;
  Backlog backlog{io};
  std::vector<int> done;
  backlog.add([&] {
    backlog.add([&] { done.push_back(2); });
    done.push_back(1);
  });
  io.run();
  CHECK(done == std::vector{1, 2});
}

}  // namespace
}  // namespace pulld::server
