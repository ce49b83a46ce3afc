#include "store/format/signed_note.h"

#include <openssl/evp.h>
#include <openssl/pem.h>

#include "base/base64.h"
#include "base/error.h"
#include "base/text.h"

namespace backtrail {
namespace {

using Key = std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)>;
using Context = std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)>;
using Buffer = std::unique_ptr<BIO, decltype(&BIO_free)>;

constexpr std::string_view key_name = "backtrail";
constexpr char ed25519_type = '\1';
constexpr size_t id_size = 4;
constexpr size_t public_key_size = 32;
constexpr size_t signature_size = 64;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

/// Empty unless `text` stands for `size` bytes.
std::string from_base64(std::string_view text, size_t size) {
  const std::string bytes = from_exact_base64(text).value_or("");
  return bytes.size() == size ? bytes : std::string();
}

Key read_private_key(std::string_view pem) {
  const Buffer buffer(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())), BIO_free);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Key key(PEM_read_bio_PrivateKey(buffer.get(), nullptr, no_password, nullptr), EVP_PKEY_free);
  if (!key || EVP_PKEY_get_id(key.get()) != EVP_PKEY_ED25519) throw Error("the signing key is not an Ed25519 key");
  return key;
}

std::string public_key_of(const Key& key) {
  std::string bytes(public_key_size, '\0');
  size_t size = bytes.size();
  if (EVP_PKEY_get_raw_public_key(key.get(), room_in(bytes), &size) != 1) throw Error("OpenSSL cannot read a key");
  return bytes;
}

bool is_signature(std::string_view signature, std::string_view text, std::string_view public_key) {
  const Key key(EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, nullptr, bytes_of(public_key), public_key.size()),
                EVP_PKEY_free);
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  return key && EVP_DigestVerifyInit(context.get(), nullptr, nullptr, nullptr, key.get()) == 1 &&
         EVP_DigestVerify(context.get(), bytes_of(signature), signature.size(), bytes_of(text), text.size()) == 1;
}

}  // namespace

NoteVerifier::NoteVerifier(std::string name, std::string public_key)
    : name_(std::move(name)), public_key_(std::move(public_key)) {}

NoteVerifier NoteVerifier::parse(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  const size_t name_end = text.find('+');
  const size_t id_end = text.find('+', name_end + 1);
  const std::string typed_key = from_base64(text.substr(id_end + 1), 1 + public_key_size);
  if (!typed_key.empty()) {
    NoteVerifier verifier(std::string(text.substr(0, name_end)), typed_key.substr(1));
    if (verifier.encode() == text) return verifier;
  }
  throw Error("the public key is not an Ed25519 key of the form NAME+ID+KEY");
}

std::string NoteVerifier::encode() const {
  return fmt::format("{}+{}+{}", name_, to_hex(id()), to_base64(ed25519_type + public_key_));
}

std::string NoteVerifier::fingerprint() const { return sha256(public_key_).hex(); }

std::string NoteVerifier::open(std::string_view note) const {
  const size_t blank_line = note.rfind("\n\n");
  if (blank_line == std::string_view::npos || !note.ends_with('\n')) throw Error("it is not a signed note");
  const std::string_view text = note.substr(0, blank_line + 1);
  const std::string start = signature_line_start();
  for (const std::string_view line : split(note.substr(blank_line), '\n')) {
    if (!line.starts_with(start)) continue;
    const std::string signature = from_base64(line.substr(start.size()), id_size + signature_size);
    if (!signature.starts_with(id())) continue;
    if (!is_signature(signature.substr(id_size), text, public_key_)) throw Error("its signature is wrong");
    return std::string(text);
  }
  throw Error("it is not signed by the expected key");
}

std::string NoteVerifier::id() const {
  return std::string(sha256(name_ + '\n' + ed25519_type + public_key_).raw().substr(0, id_size));
}

std::string NoteVerifier::signature_line_start() const { return fmt::format("\u2014 {} ", name_); }

std::string NoteSigner::generate_key() {
  const Key key(EVP_PKEY_Q_keygen(nullptr, nullptr, "ED25519"), EVP_PKEY_free);
  const Buffer buffer(BIO_new(BIO_s_mem()), BIO_free);
  if (!key || PEM_write_bio_PrivateKey(buffer.get(), key.get(), nullptr, nullptr, 0, nullptr, nullptr) != 1) {
    throw Error("OpenSSL cannot make an Ed25519 key");
  }
  char* pem = nullptr;
  const size_t size = BIO_get_mem_data(buffer.get(), &pem);
  return {pem, size};
}

NoteSigner::NoteSigner(std::string_view private_key)
    : key_(read_private_key(private_key)), verifier_(std::string(key_name), public_key_of(key_)) {}

std::string NoteSigner::sign(std::string_view text) const {
  const Context context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  std::string signature(signature_size, '\0');
  size_t size = signature.size();
  if (EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) != 1 ||
      EVP_DigestSign(context.get(), room_in(signature), &size, bytes_of(text), text.size()) != 1) {
    throw Error("OpenSSL cannot sign a checkpoint");
  }
  return fmt::format("{}\n{}{}\n", text, verifier_.signature_line_start(), to_base64(verifier_.id() + signature));
}

std::string checkpoint_text(std::string_view run, const MerkleTree& tree) {
  return fmt::format("backtrail/run/{}\n{}\n{}\n", run, tree.size(), to_base64(tree.root().raw()));
}

}  // namespace backtrail
