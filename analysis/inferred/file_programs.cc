// Programs that copy, move, pack and remove files.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "analysis/inferred/process.h"
#include "base/path.h"

namespace backtrail::inferred {
namespace {

/// Each source of a `cp` or `mv`, with where it goes. Both are absolute.
std::vector<std::pair<std::string, std::string>> journeys(const Process& process, const Options& options) {
  Words sources = options.operands;
  if (options.has(" -t ")) sources.push_back(options.value(" -t ") + '/');
  if (sources.size() < 2 || sources.back().empty()) return {};
  const std::string target = sources.back();
  sources.pop_back();
  const bool is_folder = sources.size() > 1 || target.ends_with('/') || target.ends_with('.') ||
                         process.stage().is_folder(process.absolute(target));
  std::vector<std::pair<std::string, std::string>> found;
  for (const std::string& source : sources) {
    if (source.empty()) continue;
    const std::string from = process.absolute(source);
    const bool keeps_name = is_folder && !source.ends_with("/.") && !options.has(" -T ");
    found.emplace_back(from, process.absolute(keeps_name ? join_path(target, base_name(from)) : target));
  }
  return found;
}

/// By a process of its own, so that the files of one command do not mix.
void copy_one(const Process& process, const std::string& from, const std::string& to) {
  const Process copier = process.child();
  copier.write(to, copier.read(from));
}

void copy_matches(const Process& process, const std::string& from, const std::string& to) {
  // Copies of copies could double the files at every command, so many are copied as one, under their wild name.
  constexpr size_t most_named = 256;
  if (is_wild(from) && base_name(from) == base_name(to) && process.stage().matches(from).size() <= most_named) {
    const std::string_view folder = parent_path(from);
    for (const std::string& match : process.stage().matches(from)) {
      if (match == from || !is_within(match, folder)) continue;
      copy_one(process, match, join_path(parent_path(to), relative_path(match, folder)));
    }
    // The files that have no name yet.
    const Process copier = process.child();
    copier.stage().read_unnamed(copier.author, from);
    return copier.stage().write_unnamed(copier.author, to);
  }
  copy_one(process, from, to);
}

void act_as_cp(Process& process) {
  const Options options(process.argv, " -t -m -o -g -S -e --exclude ");
  if (base_name(process.argv[0]) == "install" && options.has(" -d ")) return;
  const auto is_remote = [](const std::string& word) { return word.find(':') < word.find('/'); };
  if (const auto remote = std::ranges::find_if(options.operands, is_remote); remote != options.operands.end()) {
    const bool is_upload = is_remote(options.operands.back());
    for (const std::string& word : options.operands) {
      if (is_upload && !is_remote(word)) process.read_tree(word);
    }
    process.request("", "ssh://" + remote->substr(0, remote->find(':')));
    if (!is_upload) process.write(options.operands.back());
    return;
  }
  for (const auto& [from, to] : journeys(process, options)) {
    const bool may_be_folder = !process.stage().exists(from) && base_name(from).find('.', 1) == std::string::npos;
    if (options.has(" -r -R -a --recursive --archive ") && (may_be_folder || process.stage().is_folder(from))) {
      copy_matches(process, join_path(from, "**"), join_path(to, "**"));
    } else {
      copy_matches(process, from, to);
    }
  }
}

void act_as_mv(Process& process) {
  for (const auto& [from, to] : journeys(process, Options(process.argv, " -t -S "))) {
    const Words matches = process.stage().matches(from);
    if (!is_wild(from) && !is_wild(to) && !process.stage().is_doubtful && std::ranges::none_of(matches, is_wild)) {
      process.stage().rename(process.author, from, to);
    } else {
      copy_matches(process, from, to);
      process.stage().remove(process.author, from);
    }
  }
}

void act_as_ln(Process& process) {
  const Options options(process.argv, " -t -S ");
  const auto found = journeys(process, options);
  for (size_t index = 0; index < found.size(); ++index) {
    const auto& [from, to] = found[index];
    // A hard link too shows what the other name holds, now and later.
    process.stage().make_link(process.author, to, options.has(" -s ") ? options.operands[index] : from);
  }
}

void for_each_path(const Process& process, std::span<const std::string> words,
                   void (Stage::*change)(Author, const std::string&)) {
  for (const std::string& word : words) {
    if (!word.empty()) (process.stage().*change)(process.author, process.absolute(word));
  }
}

void act_as_rm(Process& process) { for_each_path(process, Options(process.argv, " -n ").operands, &Stage::remove); }

void act_as_mkdir(Process& process) {
  for_each_path(process, Options(process.argv, " -m ").operands, &Stage::make_folder);
}

void act_as_touch(Process& process) {
  for (const std::string& path : Options(process.argv, " -d -t -r -s ").operands) {
    if (base_name(process.argv[0]) == "truncate") {
      process.write(path);
    } else if (!process.stage().exists(process.absolute(path))) {
      process.write(path, "");
    }
  }
}

void act_as_mktemp(Process& process) { process.print(fmt::format("/tmp/tmp.{}\n", process.author.process)); }

void act_as_chmod(Process& process) {
  const Options options(process.argv, "");
  if (options.operands.size() < 2) return;
  const std::string& change = options.operands.front();
  uint32_t mode = change.find('-') == std::string::npos && change.find('x') != std::string::npos ? 0755 : 0600;
  if (change.find('s') != std::string::npos) mode = 04755;
  std::from_chars(change.data(), change.data() + change.size(), mode, 8);
  for (const std::string& word : std::span(options.operands).subspan(1)) {
    const std::string path = process.absolute(word);
    const bool is_tree = options.has(" -R ") && process.stage().is_folder(path);
    if (!word.empty()) process.stage().change_mode(process.author, is_tree ? path + "/**" : path, mode & 07777);
  }
}

void act_as_tar(Process& process) {
  Words argv = process.argv;
  if (argv.size() > 1 && !argv[1].starts_with('-')) argv[1].insert(0, "-");
  const Options options(argv, " -f -C -T -X -I --file --directory --exclude ");
  const std::string archive = options.value(" -f --file ", "-");
  const std::string folder = options.value(" -C --directory ", ".");
  if (options.has(" -c -r -u --create --append ")) {
    for (const std::string& path : options.operands) process.read_tree(join_path(folder, path));
    return process.write(archive, {}, options.has(" -c --create ") ? Writing::replace : Writing::edit);
  }
  process.read(archive);
  if (!options.has(" -x --extract ") || options.has(" -O ")) return process.print();
  process.stage().write_unnamed(process.author, process.absolute(join_path(folder, "**")));
}

void act_as_zip(Process& process) {
  const Options options(process.argv, " -d -x -P ");
  if (options.operands.empty()) return;
  if (base_name(process.argv[0]) == "zip") {
    for (const std::string& path : std::span(options.operands).subspan(1)) process.read_tree(path);
    return process.write(options.operands.front());
  }
  process.read(options.operands.front());
  if (options.has(" -l -p -t ")) return process.print();
  process.stage().write_unnamed(process.author, process.absolute(join_path(options.value(" -d ", "."), "**")));
}

void act_as_compressor(Process& process) {
  const Options options(process.argv, " -o -S -T ");
  const std::string_view name = base_name(process.argv[0]);
  const bool unpacks = options.has(" -d --decompress ") || name.find("un") != name.npos;
  const char* suffix = name == "gzip" ? ".gz" : name == "xz" ? ".xz" : name == "zstd" ? ".zst" : ".bz2";
  for (const std::string& path : options.operands.empty() ? Words{"-"} : options.operands) {
    process.read(path);
    if (path == "-" || options.has(" -c --stdout -t -l ")) {
      process.print();
    } else if (!path.empty()) {
      process.write(options.value(" -o ", unpacks ? path.substr(0, path.rfind('.')) : path + suffix));
      if (!options.has(" -k --keep ") && name != "zstd") process.stage().remove(process.author, process.absolute(path));
    }
  }
}

void act_as_dd(Process& process) {
  const auto operand = [&](std::string_view key) {
    const auto found = std::ranges::find_if(process.argv, [&](const auto& word) { return word.starts_with(key); });
    return found == process.argv.end() ? "-" : found->substr(key.size());
  };
  process.read(operand("if="));
  process.write(operand("of="), {}, operand("conv=") == "-" ? Writing::replace : Writing::edit);
}

constexpr std::array file_behaviours{
    Behaviour{" cp install rsync scp ", act_as_cp},
    Behaviour{" mv ", act_as_mv},
    Behaviour{" ln ", act_as_ln},
    Behaviour{" rm rmdir unlink shred ", act_as_rm},
    Behaviour{" mkdir ", act_as_mkdir},
    Behaviour{" touch truncate ", act_as_touch},
    Behaviour{" mktemp ", act_as_mktemp},
    Behaviour{" chmod ", act_as_chmod},
    Behaviour{" tar ", act_as_tar},
    Behaviour{" zip unzip ", act_as_zip},
    Behaviour{" gzip gunzip xz unxz bzip2 bunzip2 zstd unzstd ", act_as_compressor},
    Behaviour{" dd ", act_as_dd},
};

}  // namespace

std::span<const Behaviour> file_programs() { return file_behaviours; }

}  // namespace backtrail::inferred
