#include "plan.hpp"

namespace pulld::setup {

void Plan::write(Reader reader, const std::string& path, std::string text) {
  node.assume(path, text);
  files.insert_or_assign(node.resolve(path), PlannedFile{reader, std::move(text)});
}

}  // namespace pulld::setup
