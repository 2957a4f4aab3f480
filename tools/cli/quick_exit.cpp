// LibTorch's static destructors take each of its thousands of operators out of the dispatcher again, which is
// a fifth of a short command's time. The program replaces the function with which destructors are registered,
// and drops those. All else ends as usual: plugins, streams, OpenMP and preloaded tools.
#ifndef DTENGINE_SANITIZE  // The sanitizers replace that function themselves.

#include <dlfcn.h>

#include <string_view>

namespace dtengine::cli {
namespace {

/// Libraries are initialised one after the other, before the program itself is. Without `volatile`, the
/// compiler would set it from the start.
constinit volatile bool has_program_started = false;

[[gnu::constructor]] void note_start_of_program() {
  has_program_started = true;
}

bool is_libtorch(void* library) {
  // dladdr is slow, and a library registers all of its destructors in a row.
  static constinit void* last_library = nullptr;
  static constinit bool last_answer = false;
  if (library == last_library) return last_answer;
  Dl_info info{};
  const std::string_view path =
      dladdr(library, &info) != 0 && info.dli_fname != nullptr ? info.dli_fname : "";
  last_library = library;
  last_answer = path.substr(path.rfind('/') + 1).starts_with("libtorch");
  return last_answer;
}

}  // namespace
}  // namespace dtengine::cli

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int __cxa_atexit(void (*destroy)(void*), void* object,
                                                           void* library) noexcept {
  if (!dtengine::cli::has_program_started && dtengine::cli::is_libtorch(library)) return 0;
  static const auto kOriginal = reinterpret_cast<decltype(&__cxa_atexit)>(dlsym(RTLD_NEXT, "__cxa_atexit"));
  return kOriginal(destroy, object, library);
}

#endif
