#include "recorder/image/manifest.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/path.h"
#include "recorder/import/json_document.h"
#include "store/file_state.h"

namespace backtrail::recorder {
namespace {

constexpr std::string_view sha256_prefix = "sha256:";
constexpr std::string_view architecture = "amd64";
constexpr uint64_t largest_document = uint64_t{16} << 20;
constexpr size_t most_layers = 1024;
constexpr size_t most_descriptors = 4096;
constexpr int deepest_index = 8;
constexpr const char* damage_hint = "save or copy the image again";

struct Document {
  std::string digest;
  std::unique_ptr<JsonDocument> json;
  uint64_t size = 0;

  JsonValue operator[](std::string_view key) const { return json->root()[key]; }
};

Document read_document(int layout, const std::string& path, std::string_view digest = {}) {
  std::string text;
  read_whole_file(open_in_layout(layout, path).get(), [&](std::string_view piece) {
    text += piece;
    if (text.size() > largest_document) throw Error(fmt::format("{} is over the limit of 16 MiB", path));
  });
  const std::string actual = sha256_name(sha256(text));
  if (!digest.empty() && digest != actual) throw Error(fmt::format("{} does not match its digest", path), damage_hint);
  auto json = std::make_unique<JsonDocument>(text);
  if (!json->root()) throw Error(fmt::format("{} is not JSON: {}", path, json->problem()), damage_hint);
  return {actual, std::move(json), text.size()};
}

std::string checked_digest(JsonValue digest) {
  if (!is_sha256(digest.text())) throw Error(fmt::format("'{}' is not a SHA-256 digest", digest.text()), damage_hint);
  return std::string(digest.text());
}

std::string blob_path(std::string_view digest) { return join_path("blobs/sha256", hex_of(digest)); }

Document read_blob(int layout, const std::string& digest) { return read_document(layout, blob_path(digest), digest); }

/// What does not say is taken to suit.
bool suits_host(JsonValue platform) {
  return platform["os"].string().value_or("linux") == "linux" &&
         platform["architecture"].string().value_or(architecture) == architecture;
}

std::string platform_name(JsonValue platform) {
  return fmt::format("{}/{}", platform["os"].text(), platform["architecture"].text());
}

Manifest with_configuration(const Document& config, std::vector<Layer> layers) {
  if (!suits_host(config.json->root())) {
    throw Error(fmt::format("it is for {}", platform_name(config.json->root())), "get the one for linux/amd64");
  }
  const std::vector<JsonValue> diff_ids = config["rootfs"]["diff_ids"].items();
  if (config["rootfs"]["type"].text() != "layers" || diff_ids.size() != layers.size()) {
    throw Error("its configuration does not list its layers", damage_hint);
  }
  if (layers.size() > most_layers) throw Error(fmt::format("it has over {} layers", most_layers));
  for (size_t index = 0; index < layers.size(); ++index) layers[index].diff_id = checked_digest(diff_ids[index]);

  Manifest manifest{.id = config.digest, .layers = std::move(layers)};
  for (const JsonValue& entry : config["config"]["Env"].items()) {
    const size_t equals = entry.text().find('=');
    if (equals != 0 && equals != std::string_view::npos) manifest.environment.emplace_back(entry.text());
  }
  const std::string directory = normal_path(config["config"]["WorkingDir"].text());
  if (directory != "/") manifest.working_directory = directory;
  return manifest;
}

/// Narrows the images of a layout down to one.
class Choice {
 public:
  explicit Choice(std::string tag) : tag_(std::move(tag)) {}

  /// Whether an image with these names is wanted.
  bool wants(const std::vector<JsonValue>& names) {
    bool wanted = tag_.empty();
    for (const JsonValue& name : names) {
      if (name.text().empty()) continue;
      tags_.emplace(name.text());
      wanted = wanted || name.text() == tag_ || name.text().ends_with('/' + tag_) || name.text() == tag_ + ":latest";
    }
    return wanted;
  }

  void pass_over(JsonValue platform) { platforms_.insert(platform_name(platform)); }

  void require_one(size_t found) const {
    if (found == 1) return;
    const std::string hint =
        tags_.empty() ? "save one image alone" : fmt::format("choose with PATH:TAG from {}", fmt::join(tags_, ", "));
    if (found > 1) throw Error(fmt::format("it holds {} images", found), hint);
    if (!platforms_.empty()) {
      throw Error(fmt::format("it is only for {}", fmt::join(platforms_, ", ")), "get the one for linux/amd64");
    }
    throw Error(tag_.empty() ? "it holds no image" : "it holds no image tagged " + tag_, hint);
  }

 private:
  std::string tag_;
  std::set<std::string> tags_;
  std::set<std::string> platforms_;
};

class OciLayout {
 public:
  OciLayout(int layout, const std::string& tag) : layout_(layout), choice_(tag) {}

  Manifest read(const Document& index) {
    std::set<std::string> manifests;
    for (const JsonValue& descriptor : index["manifests"].items()) {
      const JsonValue notes = descriptor["annotations"];
      if (!choice_.wants({notes["org.opencontainers.image.ref.name"], notes["io.containerd.image.name"]})) continue;
      if (const std::optional<std::string> digest = find_manifest(descriptor, 0)) manifests.insert(*digest);
    }
    choice_.require_one(manifests.size());

    const Document manifest = read_blob(layout_, *manifests.begin());
    std::vector<Layer> layers;
    for (const JsonValue& layer : manifest["layers"].items()) {
      const std::string digest = checked_digest(layer["digest"]);
      layers.push_back({.path = blob_path(digest), .digest = digest});
    }
    return with_configuration(read_blob(layout_, checked_digest(manifest["config"]["digest"])), std::move(layers));
  }

 private:
  /// In an index, the first that suits. Media types that are not known are passed over, as the specification asks.
  std::optional<std::string> find_manifest(JsonValue descriptor, int depth) {
    if (depth > deepest_index || ++visited_ > most_descriptors) throw Error("its indexes are too many or too deep");
    if (!suits_host(descriptor["platform"])) {
      choice_.pass_over(descriptor["platform"]);
      return std::nullopt;
    }
    const std::string_view type = descriptor["mediaType"].text();
    if (type.empty() || type == "application/vnd.oci.image.manifest.v1+json" ||
        type == "application/vnd.docker.distribution.manifest.v2+json") {
      return checked_digest(descriptor["digest"]);
    }
    if (type == "application/vnd.oci.image.index.v1+json" ||
        type == "application/vnd.docker.distribution.manifest.list.v2+json") {
      const Document index = read_blob(layout_, checked_digest(descriptor["digest"]));
      index_bytes_ += index.size;  // Thousands of descriptors can name one large index.
      if (index_bytes_ > 4 * largest_document) throw Error("its indexes are too many or too deep");
      for (const JsonValue& inner : index["manifests"].items()) {
        if (std::optional<std::string> digest = find_manifest(inner, depth + 1)) return digest;
      }
    }
    return std::nullopt;
  }

  int layout_;
  Choice choice_;
  size_t visited_ = 0;
  uint64_t index_bytes_ = 0;
};

Manifest read_docker_save(int layout, const std::string& tag) {
  const Document list = read_document(layout, "manifest.json");
  Choice choice(tag);
  std::map<std::string, JsonValue> images;
  for (const JsonValue& image : list.json->root().items()) {
    if (choice.wants(image["RepoTags"].items())) images.emplace(image["Config"].text(), image);
  }
  choice.require_one(images.size());

  const auto& [config, image] = *images.begin();
  std::vector<Layer> layers;
  for (const JsonValue& path : image["Layers"].items()) layers.push_back({.path = std::string(path.text())});
  // The configuration is named by its digest, as HEX.json or blobs/sha256/HEX.
  const std::string digest = std::string(sha256_prefix).append(base_name(config).substr(0, 64));
  return with_configuration(read_document(layout, config, is_sha256(digest) ? digest : ""), std::move(layers));
}

bool holds(int layout, const char* name) { return stat_file(layout, name).has_value(); }

}  // namespace

bool is_sha256(std::string_view digest) {
  return digest.starts_with(sha256_prefix) && hex_of(digest).size() == 64 &&
         hex_of(digest).find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string sha256_name(const Digest& digest) { return std::string(sha256_prefix) + digest.hex(); }

std::string_view hex_of(std::string_view digest) { return digest.substr(sha256_prefix.size()); }

bool has_manifest(int layout) {
  // A root folder can have an application's own file of either name.
  return holds(layout, "oci-layout") ||
         ((holds(layout, "index.json") || holds(layout, "manifest.json")) && !holds(layout, "bin"));
}

Manifest read_manifest(int layout, const std::string& tag) {
  if (!holds(layout, "index.json") && holds(layout, "manifest.json")) return read_docker_save(layout, tag);
  const Document index = read_document(layout, "index.json");
  if (index["manifests"].items().empty() && holds(layout, "manifest.json")) return read_docker_save(layout, tag);
  return OciLayout(layout, tag).read(index);
}

Fd open_in_layout(int layout, const std::string& path) {
  const Fd pinned = open_in_root(layout, path, O_PATH);
  const std::optional<FileState> state = pinned ? stat_file(pinned.get(), "") : std::nullopt;
  if (!state || state->kind != FileKind::regular) throw Error(fmt::format("its file {} is missing", path), damage_hint);
  Fd file = reopen_for_reading(pinned.get());
  if (!file) throw SystemError(errno, "read " + path);
  return file;
}

}  // namespace backtrail::recorder
