#include <ATen/DLConvertor.h>
#undef CHECK  // LibTorch's logging has a macro of this name

#include "kiln/dlpack.hpp"
#include "support.hpp"

#ifdef KILN_ALSO_CPU
#include "kiln/cpu.hpp"
#endif

namespace kiln::test {
namespace {

template <class B, class Kind>
void check_exchange(at::ScalarType type, DType dtype) {
  CAPTURE(B::name, to_string(dtype));
  const at::Tensor theirs = at::arange(12).remainder(5).to(type).view({3, 4}).t().slice(0, 1);
  const std::size_t owners = theirs.storage().use_count() + theirs.use_count();
  {
    const auto ours = from_dlpack<B, 2, Kind>(at::toDLPackVersioned(theirs));
    CHECK(ours.dtype() == dtype);
    CHECK(memory_of(ours).data == theirs.data_ptr());
    CHECK(ours.data() == from_dlpack<B, 2, Kind>(at::toDLPack(theirs.contiguous())).data());
    const at::Tensor back = at::fromDLPackVersioned(to_dlpack<DLManagedTensorVersioned>(ours));
    CHECK(back.data_ptr() == theirs.data_ptr());
    CHECK(back.equal(theirs));
    CHECK(at::fromDLPack(to_dlpack<DLManagedTensor>(flip(ours, 0))).equal(theirs.flip(0)));
  }
  CHECK(theirs.storage().use_count() + theirs.use_count() == owners);
}

template <class B>
void check_all_dtypes() {
  check_exchange<B, Float>(at::kFloat, DType::f32);
  check_exchange<B, Float>(at::kDouble, DType::f64);
  check_exchange<B, Float>(at::kHalf, DType::f16);
  check_exchange<B, Float>(at::kBFloat16, DType::bf16);
  check_exchange<B, Int>(at::kLong, DType::i64);
  check_exchange<B, Int>(at::kInt, DType::i32);
  check_exchange<B, Int>(at::kByte, DType::u8);
  check_exchange<B, Bool>(at::kBool, DType::boolean);
}

}  // namespace

TEST_CASE("tensors go to ATen and back by DLPack without a copy", "[memory]") {
  check_all_dtypes<Base>();
#ifdef KILN_ALSO_CPU
  check_all_dtypes<Cpu>();
#endif
}

TEST_CASE("from_dlpack names what it cannot take, and frees it", "[memory]") {
  const at::Tensor shorts = at::zeros({2}, at::kShort);
  CHECK_THROWS_WITH((from_dlpack<Base, 1, Int>(at::toDLPack(shorts))), says("16 bits"));
  CHECK_THROWS_WITH((from_dlpack<Base, 2, Int>(at::toDLPack(shorts))), says("1 axes, but 2"));
  DLManagedTensorVersioned* newer = at::toDLPackVersioned(shorts);
  newer->version.major = 2;
  CHECK_THROWS_WITH((from_dlpack<Base, 1, Int>(newer)), says("version 2"));
  CHECK(shorts.storage().use_count() + shorts.use_count() == 2);
}

}  // namespace kiln::test
