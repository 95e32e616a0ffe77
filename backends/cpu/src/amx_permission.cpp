#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

#include "arithmetic.hpp"

namespace kiln::detail::cpu {

bool request_amx_permission() {
#ifdef SYS_arch_prctl
  // ARCH_REQ_XCOMP_PERM and XFEATURE_XTILEDATA, which headers from before Linux 5.16 lack.
  constexpr int request_permission = 0x1023;
  constexpr int tile_data = 18;
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
#else
  return false;
#endif
}

}  // namespace kiln::detail::cpu
