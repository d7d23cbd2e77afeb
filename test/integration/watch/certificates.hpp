#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

namespace pulld::test {

struct Certificate {
  // Without an issuer it is an authority. `names` is as "IP:127.0.0.1,DNS:api".
  explicit Certificate(const std::string& common_name, const Certificate* issuer = nullptr,
                       const std::string& names = "");

  [[nodiscard]] std::string pem() const;
  [[nodiscard]] std::string key_pem() const;

  std::shared_ptr<EVP_PKEY> key;
  std::shared_ptr<X509> x509;
};

}  // namespace pulld::test
