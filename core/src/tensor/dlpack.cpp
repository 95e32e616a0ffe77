#include "kiln/dlpack.hpp"

namespace kiln::detail::dlpack {
namespace {

enum TypeCode : std::uint8_t { signed_code = 0, unsigned_code = 1, float_code = 2, bfloat_code = 4, bool_code = 6 };
enum DeviceCode : std::uint8_t { cpu_code = 1, cuda_code = 2, pinned_code = 3 };

}  // namespace

int code_of(DType dtype) {
  if (dtype == DType::boolean) return bool_code;
  if (is_float(dtype)) return dtype == DType::bf16 ? bfloat_code : float_code;
  return dtype == DType::u8 ? unsigned_code : signed_code;
}

int code_of(DeviceType type) {
  require(type != DeviceType::meta, "to_dlpack: a tensor on the meta device has no memory");
  return type == DeviceType::cpu ? cpu_code : cuda_code;
}

DType dtype_from(int code, int bits, int lanes) {
  for (const DTypeFacts& row : dtype_table) {
    if (code_of(row.dtype) == code && std::cmp_equal(8 * row.bytes, bits) && lanes == 1) return row.dtype;
  }
  fail("from_dlpack: Kiln has no dtype for type code {} with {} bits and {} lanes", code, bits, lanes);
}

Device device_from(int type, int index) {
  if (type == cpu_code || type == pinned_code) return Device::cpu();
  require(type == cuda_code, "from_dlpack: the device type is {}, but must be the CPU or CUDA", type);
  return Device::cuda(index);
}

}  // namespace kiln::detail::dlpack
