// Linked into every program of a sanitizer build. Tests clear the environment and the store's service has no terminal,
// so options cannot come from variables, and reports go to files in the folder REPORTS.

const char* __asan_default_options(void) { return "log_path=" REPORTS "/address"; }

const char* __ubsan_default_options(void) { return "log_path=" REPORTS "/undefined:print_stacktrace=1"; }

const char* __tsan_default_options(void) { return "log_path=" REPORTS "/thread"; }

// These two are not instrumented, and order their own threads with atomics that ThreadSanitizer cannot see. The
// last is RocksDB's own code, inlined into ours, under a lock that is thereby hidden too.
const char* __tsan_default_suppressions(void) {
  return "called_from_lib:libzmq.so\n"
         "called_from_lib:librocksdb.so\n"
         "race:rocksdb::Logger::GetInfoLogLevel\n";
}
