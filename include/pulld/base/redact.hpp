#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace pulld {

// The secrets of a pull: the fields of its AuthConfig, exactly as the request carried them.
struct Credentials {
  std::string username;
  std::string password;
  std::string auth;  // base64 of "username:password", unless it is malformed.
  std::string identity_token;
  std::string registry_token;
  std::string login_in_name;  // What login_in() finds in the image's name.
};

// The "user:password" that someone typed into an image's name or a URL, or "". It is everything
// between the scheme and the last @ that starts no digest, since a password may hold any character.
std::string login_in(std::string_view name);

// Makes an image's name, valid or not, fit to log or show.
std::string redact_name(std::string_view name);

// Makes an error fit to log or show. It loses each URL's userinfo and query string, and the
// secrets in `credentials`, whether echoed plain, decoded, encoded or quoted.
std::string redact(std::string_view text, const Credentials& credentials = {});

// Cuts the middle out of a text longer than `max_bytes`, as an error's cause is at its end. Redact
// first: half a secret is no longer recognised.
std::string abridge(std::string_view text, std::size_t max_bytes);

}  // namespace pulld
