#pragma once

#ifdef __MINGW32__
#include <pthread.h>
#endif

namespace kiln::detail::cpu {

/// The calling thread's one `T`, which ends with the thread.
template <class T>
T& of_this_thread() {
#ifdef __MINGW32__
  // There, the memory of a `thread_local` is freed before its destructor runs.
  static const pthread_key_t key = [] {
    pthread_key_t made{};
    pthread_key_create(&made, [](void* own) { delete static_cast<T*>(own); });
    return made;
  }();
  if (pthread_getspecific(key) == nullptr) pthread_setspecific(key, new T);
  return *static_cast<T*>(pthread_getspecific(key));
#else
  thread_local T own;
  return own;
#endif
}

}  // namespace kiln::detail::cpu
