// What a policy rules on: something that is about to happen, as the machine would carry it out.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "store/event.h"

namespace backtrail::policy {
namespace attempt {

/// The task that an agent is given.
struct Prompt {
  std::string text;
};

/// A tool call, before any of it runs.
struct Call {
  event::ActionStarted call;
};

struct Program {
  std::string path;                ///< Absolute, with links resolved. For a script, the script.
  std::vector<std::string> twins;  ///< The paths of the programs that it is a copy of.
  std::vector<std::string> argv;
};

/// Renaming removes one path and creates another. `write` covers emptying a file, and `attributes` its mode and owner.
enum class Access { read, write, create, remove, attributes };

struct File {
  std::string path;  ///< Absolute, with links resolved.
  Access access = Access::read;
};

struct SystemCall {
  std::string name;
};

/// A connection or a datagram that leaves the run, or the lookup of a name.
struct Connection {
  std::string protocol;            ///< "tcp", "udp", "unix" or "dns".
  std::string address;             ///< As in event::Connected, or the name that is looked up.
  std::vector<std::string> names;  ///< The address again, with each name that a lookup gave for its host.
};

/// Bytes that are about to leave over a connection.
struct Sending {
  Connection connection;
  uint64_t bytes = 0;
};

/// One that cannot be read has the method "unknown", and no path.
struct Request {
  std::string method;
  std::string host;                ///< HOST:PORT.
  std::string path;                ///< Decoded and normalised, without the query.
  std::vector<std::string> peers;  ///< Where the connection really leads: its address, and its names.
};

/// One thing that a SQL statement or a Redis command does.
struct Statement {
  event::Engine engine = event::Engine::postgres;
  std::string kind;                 ///< In lower case, such as "select" or "drop". "unknown" if it cannot be told.
  std::vector<std::string> tables;  ///< Or keys. "*" stands for any.
  std::string text;
};

/// Stands for the tool in an agent's last words.
constexpr const char* answer_tool = "answer";

/// What an action or an agent returns.
struct Output {
  std::string text;
  std::string tool;  ///< Of the action, or `answer_tool`.
  std::string command;
  bool is_result = true;  ///< Whether a format applies, as it does not to errors.
};

/// Data from a source is about to reach a sink.
struct Flow {
  std::vector<std::string> from;  ///< Those selectors of the rules' `from`, as written, that name the source.
  std::vector<std::string> to;    ///< Likewise for the sink.
  std::string source;             ///< For people.
  std::string sink;
  std::vector<ActionIndex> actions;  ///< That carried it, in order.
};

}  // namespace attempt

using Attempt = std::variant<attempt::Prompt, attempt::Call, attempt::Program, attempt::File, attempt::SystemCall,
                             attempt::Connection, attempt::Sending, attempt::Request, attempt::Statement,
                             attempt::Output, attempt::Flow>;

}  // namespace backtrail::policy
