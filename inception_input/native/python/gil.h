// Lets go of the GIL and takes it back, in a way that is safe while the interpreter exits.
//
// Before Python 3.14, a thread that asks for the GIL during the exit is ended with pthread_exit.
// That unwinds its stack, which aborts the process at the first destructor or catch-all on the way.
// A thread that was abandoned in a hung read can come back at just that time. So here such a thread
// sleeps until the process is gone, as later versions of Python have it do.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace ii {

// `call` must not throw. It may not be inlined into a destructor, where unwinding is forbidden.
template <typename Call>
__attribute__((noinline)) void sleep_if_ended(Call call) {
  struct Guard {
    bool returned = false;
    ~Guard() {
      while (!returned) pause();
    }
  } guard;
  call();
  guard.returned = true;
}

inline thread_local PyThreadState* released_state = nullptr;

inline void release_gil() { released_state = PyEval_SaveThread(); }

inline void retake_gil() {
  sleep_if_ended([] { PyEval_RestoreThread(released_state); });
}

template <typename Work>
auto without_gil(Work work) {
  struct Scope {
    Scope() { release_gil(); }
    ~Scope() { retake_gil(); }
  } scope;
  return work();
}

// Only for use within `without_gil`.
template <typename Work>
auto with_gil(Work work) {
  struct Scope {
    Scope() { retake_gil(); }
    ~Scope() { release_gil(); }
  } scope;
  return work();
}

// Python code lets go of the GIL and asks for it again, so a call needs the same care.
template <typename... Arguments>
nanobind::object call_python(nanobind::handle function, Arguments... arguments) {
  const nanobind::tuple packed = nanobind::make_tuple(arguments...);
  PyObject* result = nullptr;
  sleep_if_ended([&] { result = PyObject_CallObject(function.ptr(), packed.ptr()); });
  if (!result) throw nanobind::python_error();
  return nanobind::steal(result);
}

}  // namespace ii
