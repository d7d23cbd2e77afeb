#include "certificates.hpp"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <functional>

namespace pulld::test {
namespace {

std::string written_by(const std::function<void(BIO*)>& write) {
  const std::shared_ptr<BIO> memory{BIO_new(BIO_s_mem()), BIO_free};
  write(memory.get());
  char* bytes = nullptr;
  const long size = BIO_get_mem_data(memory.get(), &bytes);
  return {bytes, static_cast<std::size_t>(size)};
}

void extend(X509* certificate, int kind, const std::string& value) {
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, nullptr, kind, value.c_str());
  X509_add_ext(certificate, extension, -1);
  X509_EXTENSION_free(extension);
}

}  // namespace

Certificate::Certificate(const std::string& common_name, const Certificate* issuer,
                         const std::string& names)
    : key{EVP_EC_gen("P-256"), EVP_PKEY_free}, x509{X509_new(), X509_free} {
  constexpr long day = 86'400;
  X509* own = x509.get();
  X509_set_version(own, X509_VERSION_3);
  X509_gmtime_adj(X509_getm_notBefore(own), -day);
  X509_gmtime_adj(X509_getm_notAfter(own), day);
  X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "CN", MBSTRING_UTF8,
                             reinterpret_cast<const unsigned char*>(common_name.c_str()), -1, -1,
                             0);
  X509_set_pubkey(own, key.get());
  extend(own, NID_basic_constraints, issuer == nullptr ? "CA:TRUE" : "CA:FALSE");
  if (!names.empty()) extend(own, NID_subject_alt_name, names);
  const Certificate& signer = issuer == nullptr ? *this : *issuer;
  X509_set_issuer_name(own, X509_get_subject_name(signer.x509.get()));
  X509_sign(own, signer.key.get(), EVP_sha256());
}

std::string Certificate::pem() const {
  return written_by([this](BIO* out) { PEM_write_bio_X509(out, x509.get()); });
}

std::string Certificate::key_pem() const {
  return written_by([this](BIO* out) {
    PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  });
}

}  // namespace pulld::test
