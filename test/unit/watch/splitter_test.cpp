#include "watch/pods/splitter.hpp"

#include <vector>

#include "support/catch.hpp"

namespace pulld::watch {
namespace {

using Texts = std::vector<std::string>;

struct Pieces {
  Texts found;
  ObjectHandler collect = [this](const ObjectText& object) {
    found.push_back(object.text() + (object.is_cut() ? "..." : ""));
  };
};

TEST_CASE_METHOD(Pieces, "a list is cut into its items, wherever the reads end") {
  const std::string list =
      R"({"kind":"PodList","items":[{"a":"}\"]\\"}, {"b":[{}]}],"metadata":{"c":["d"]}})";
  const std::size_t step = GENERATE(1, 7, 1000);
  ListSplitter splitter{collect};
  for (std::size_t at = 0; at < list.size(); at += step) splitter.feed(list.substr(at, step));
  CHECK(found == Texts{R"({"a":"}\"]\\"})", R"({"b":[{}]})"});
  CHECK(splitter.envelope().text() == R"({"kind":"PodList","items":[],"metadata":{"c":["d"]}})");
}

TEST_CASE_METHOD(Pieces, "a huge item is cut short, and the next is whole") {
  ListSplitter{collect, 9}.feed(R"({"items":[{"a":1234},{"b":123}]})");
  CHECK(found == Texts{R"({"a":1234...)", R"({"b":123})"});
}

TEST_CASE_METHOD(Pieces, "a watch is cut into lines, and a huge one is cut short") {
  LineSplitter splitter{collect, 4};
  for (const char* bytes : {"ab", "cd\n\nabc", "de", "f\nx\nunfinished"}) splitter.feed(bytes);
  CHECK(found == Texts{"abcd", "abcd...", "x"});
}

}  // namespace
}  // namespace pulld::watch
