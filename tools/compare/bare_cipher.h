// The least that OpenSSL must do for a TLS record. Its key and nonce are zeros, so it protects nothing.
#pragma once

#include <openssl/evp.h>

#include <array>
#include <memory>
#include <stdexcept>

namespace redat::compare {

class BareCipher {
 public:
  using Text = std::array<unsigned char, 16 << 10>;
  struct Record {
    std::array<unsigned char, 5> header;
    Text text;
    std::array<unsigned char, 16> tag;
  };

  explicit BareCipher(bool sealing) : sealing_(sealing) {
    require(EVP_CipherInit_ex2(context_.get(), EVP_chacha20_poly1305(), kZeros.data(), nullptr, sealing,
                               nullptr));
  }

  // Seals the text into the record, or opens the record and then copies it there.
  void apply(Record& record, Text& text) {
    EVP_CIPHER_CTX* const context = context_.get();
    const auto pass_tag = [&](int how) {
      require(EVP_CIPHER_CTX_ctrl(context, how, sizeof record.tag, record.tag.data()));
    };
    int written = 0;
    require(EVP_CipherInit_ex2(context, nullptr, nullptr, kZeros.data(), sealing_, nullptr));
    require(EVP_CipherUpdate(context, nullptr, &written, record.header.data(), sizeof record.header));
    require(EVP_CipherUpdate(context, record.text.data(), &written, (sealing_ ? text : record.text).data(),
                             sizeof text));
    if (!sealing_) pass_tag(EVP_CTRL_AEAD_SET_TAG);
    require(EVP_CipherFinal_ex(context, record.tag.data(), &written));
    if (sealing_) return pass_tag(EVP_CTRL_AEAD_GET_TAG);
    text = record.text;
  }

 private:
  static constexpr std::array<unsigned char, 32> kZeros{};

  static void require(int result) {
    if (result != 1) throw std::runtime_error("the cipher failed");
  }

  bool sealing_;
  std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> context_{EVP_CIPHER_CTX_new(),
                                                                      EVP_CIPHER_CTX_free};
};

}  // namespace redat::compare
