#include "recorder/protocols/postgres_scram.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>

#include <algorithm>
#include <charconv>
#include <functional>

#include "base/base64.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/text.h"

namespace backtrail::recorder::postgres {
namespace {

constexpr std::string_view binding_header = "p=tls-server-end-point,,";
constexpr int most_rounds = 1'000'000;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), bytes_of(text), static_cast<int>(text.size()));
  const int padding = text.ends_with("==") ? 2 : text.ends_with('=') ? 1 : 0;
  if (size <= padding) throw Error("the server's SCRAM salt is unsound");
  return bytes.substr(0, size - padding);
}

Digest hmac(const Digest& key, std::string_view text) {
  Digest code;
  if (!HMAC(EVP_sha256(), key.bytes.data(), static_cast<int>(key.bytes.size()), bytes_of(text), text.size(),
            code.bytes.data(), nullptr)) {
    throw Error("HMAC-SHA-256 is not available");
  }
  return code;
}

std::string_view attribute(std::string_view message, std::string_view prefix) {
  for (const std::string_view field : split(message, ',')) {
    if (field.starts_with(prefix)) return field.substr(prefix.size());
  }
  return {};
}

}  // namespace

ScramClient::ScramClient(std::string password, std::string binding)
    : password_(std::move(password)), binding_(std::move(binding)) {
  Digest random;
  if (RAND_bytes(random.bytes.data(), static_cast<int>(random.bytes.size())) != 1)
    throw Error("no randomness is available");
  nonce_ = random.hex();
}

// PostgreSQL takes the user's name from the startup message.
std::string ScramClient::first_message() const { return fmt::format("{}n=,r={}", binding_header, nonce_); }

std::string ScramClient::final_message(std::string_view challenge) {
  const std::string_view nonce = attribute(challenge, "r=");
  const std::string salt = from_base64(attribute(challenge, "s="));
  const std::string_view count = attribute(challenge, "i=");
  int rounds = 0;
  std::from_chars(count.begin(), count.end(), rounds);
  if (!nonce.starts_with(nonce_)) throw Error("the server's SCRAM nonce is not ours");
  if (rounds < 1 || rounds > most_rounds) throw Error("the server's number of SCRAM rounds is out of bounds");

  Digest salted;
  if (PKCS5_PBKDF2_HMAC(password_.data(), static_cast<int>(password_.size()), bytes_of(salt),
                        static_cast<int>(salt.size()), rounds, EVP_sha256(), static_cast<int>(salted.bytes.size()),
                        salted.bytes.data()) != 1) {
    throw Error("PBKDF2 is not available");
  }
  const std::string unproven = fmt::format("c={},r={}", to_base64(std::string(binding_header) + binding_), nonce);
  const std::string transcript = fmt::format("n=,r={},{},{}", nonce_, challenge, unproven);
  const Digest client_key = hmac(salted, "Client Key");
  Digest proof = hmac(sha256(client_key.raw()), transcript);
  std::ranges::transform(proof.bytes, client_key.bytes, proof.bytes.begin(), std::bit_xor<uint8_t>());
  verdict_ = "v=" + to_base64(hmac(hmac(salted, "Server Key"), transcript).raw());
  return fmt::format("{},p={}", unproven, to_base64(proof.raw()));
}

}  // namespace backtrail::recorder::postgres
