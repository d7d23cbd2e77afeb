#pragma once

#include <string>

namespace pulld::test {

// The HTTP/2 of a client that makes a call and offers to take a reply of any size.
std::string raw_call(const std::string& method);

}  // namespace pulld::test
