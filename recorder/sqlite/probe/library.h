// The real SQLite, which the probe stands in front of.
//
// The probe is loaded into programs of any age and language. So it has no exceptions and nothing of libstdc++, and
// takes a handful of unversioned functions from whichever libc is there.
#pragma once

#include <dlfcn.h>
#include <sqlite3.h>

namespace backtrail::recorder::sqlite {

template <typename Function>
Function* find_real(const char* name) {
  return reinterpret_cast<Function*>(::dlsym(RTLD_NEXT, name));
}

// NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name of a member.
#define BACKTRAIL_REAL(name) decltype(&sqlite3_##name) name = find_real<decltype(sqlite3_##name)>("sqlite3_" #name)

/// What the library lacks is null here, and the recorder has kept the probe from exporting it.
struct Library {
  Library();

  /// Whether a call that will return to `address` is the library's own, made on behalf of some other call.
  bool made_call(const void* address) const;

  BACKTRAIL_REAL(backup_init);
  BACKTRAIL_REAL(bind_blob);
  BACKTRAIL_REAL(bind_blob64);
  BACKTRAIL_REAL(bind_double);
  BACKTRAIL_REAL(bind_int);
  BACKTRAIL_REAL(bind_int64);
  BACKTRAIL_REAL(bind_null);
  BACKTRAIL_REAL(bind_parameter_count);
  BACKTRAIL_REAL(bind_pointer);
  BACKTRAIL_REAL(bind_text);
  BACKTRAIL_REAL(bind_text16);
  BACKTRAIL_REAL(bind_text64);
  BACKTRAIL_REAL(bind_value);
  BACKTRAIL_REAL(bind_zeroblob);
  BACKTRAIL_REAL(bind_zeroblob64);
  BACKTRAIL_REAL(blob_close);
  BACKTRAIL_REAL(blob_open);
  BACKTRAIL_REAL(blob_read);
  BACKTRAIL_REAL(blob_reopen);
  BACKTRAIL_REAL(blob_write);
  BACKTRAIL_REAL(changes);
  BACKTRAIL_REAL(clear_bindings);
  BACKTRAIL_REAL(close);
  BACKTRAIL_REAL(close_v2);
  BACKTRAIL_REAL(column_count);
  BACKTRAIL_REAL(column_name);
  BACKTRAIL_REAL(column_value);
  BACKTRAIL_REAL(complete);
  BACKTRAIL_REAL(db_filename);
  BACKTRAIL_REAL(db_mutex);
  BACKTRAIL_REAL(db_name);
  BACKTRAIL_REAL(deserialize);
  BACKTRAIL_REAL(errcode);
  BACKTRAIL_REAL(errmsg);
  BACKTRAIL_REAL(errstr);
  BACKTRAIL_REAL(exec);
  BACKTRAIL_REAL(file_control);
  BACKTRAIL_REAL(finalize);
  BACKTRAIL_REAL(free);
  BACKTRAIL_REAL(get_autocommit);
  BACKTRAIL_REAL(get_table);
  BACKTRAIL_REAL(mprintf);
  BACKTRAIL_REAL(mutex_enter);
  BACKTRAIL_REAL(mutex_leave);
  BACKTRAIL_REAL(prepare);
  BACKTRAIL_REAL(prepare16);
  BACKTRAIL_REAL(prepare16_v2);
  BACKTRAIL_REAL(prepare16_v3);
  BACKTRAIL_REAL(prepare_v2);
  BACKTRAIL_REAL(prepare_v3);
  BACKTRAIL_REAL(reset);
  BACKTRAIL_REAL(serialize);
  BACKTRAIL_REAL(set_authorizer);
  BACKTRAIL_REAL(sql);
  BACKTRAIL_REAL(step);
  BACKTRAIL_REAL(total_changes);
  BACKTRAIL_REAL(value_blob);
  BACKTRAIL_REAL(value_bytes);
  BACKTRAIL_REAL(value_double);
  BACKTRAIL_REAL(value_dup);
  BACKTRAIL_REAL(value_free);
  BACKTRAIL_REAL(value_int64);
  BACKTRAIL_REAL(value_text);
  BACKTRAIL_REAL(value_type);
  decltype(&sqlite3session_create) session_create = find_real<decltype(sqlite3session_create)>("sqlite3session_create");

 private:
  const unsigned char* code_begin_ = nullptr;
  const unsigned char* code_end_ = nullptr;
};

#undef BACKTRAIL_REAL

extern const Library real;

/// Keeps other threads off a handle, so that its error and its counts are those of the call at hand.
class HandleLock {
 public:
  explicit HandleLock(sqlite3* handle) : mutex_(real.db_mutex(handle)) { real.mutex_enter(mutex_); }
  HandleLock(const HandleLock&) = delete;
  HandleLock& operator=(const HandleLock&) = delete;
  ~HandleLock() { real.mutex_leave(mutex_); }

 private:
  sqlite3_mutex* mutex_;
};

}  // namespace backtrail::recorder::sqlite
