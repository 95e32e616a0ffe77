// Included once per target by dispatch.cpp. What all the loops share.

namespace kiln::detail::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vec = hn::Vec<Tag>;
constexpr Tag tag;
constexpr Index lanes = hn::MaxLanes(tag);

HWY_INLINE Vec splat(float value) { return hn::Set(tag, value); }

/// Up to `count` values, and zeros after them. A full vector is moved without a mask, which is slow with AVX2.
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from, Index count) {
  if (HWY_LIKELY(count >= Index{hn::MaxLanes(D())})) return hn::LoadU(d, from);
  return hn::LoadN(d, from, static_cast<std::size_t>(count));
}

template <class D>
HWY_INLINE void store(D d, hn::Vec<D> values, hn::TFromD<D>* to, Index count) {
  if (HWY_LIKELY(count >= Index{hn::MaxLanes(D())}))
    hn::StoreU(values, d, to);
  else
    hn::StoreN(values, d, to, static_cast<std::size_t>(count));
}

HWY_INLINE Vec load(const float* from, Index count = lanes) { return load(tag, from, count); }
HWY_INLINE void store(Vec values, float* to, Index count = lanes) { store(tag, values, to, count); }

/// Also takes the cache line from other cores, which the builtin does only if the compiler is told of the instruction.
HWY_INLINE void prefetch_for_writing(const void* address) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

/// Calls `step(first, count)` for each vector of `total` floats. For full vectors, `count` is a compile-time constant.
template <class Step>
HWY_INLINE HWY_FLATTEN void for_each_vector(Index total, const Step& step) {
  Index first = 0;
  for (; first + lanes <= total; first += lanes) step(first, lanes);
  if (first < total) step(first, total - first);
}

/// Unlike Highway's `Clamp`, this keeps a NaN in `x`, and ignores a bound that is NaN.
HWY_INLINE Vec clamp(Vec x, float low, float high) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  return hn::Min(splat(high), hn::Max(splat(low), x));  // given a NaN, these instructions return their second operand
#else
  return hn::IfThenElse(hn::Lt(x, splat(low)), splat(low), hn::IfThenElse(hn::Gt(x, splat(high)), splat(high), x));
#endif
}

HWY_INLINE Vec relu(Vec x) { return hn::IfThenZeroElse(hn::Lt(x, splat(0)), x); }

/// Horner's rule. The highest power's coefficient comes first.
template <class... Rest>
HWY_INLINE Vec polynomial(Vec x, float highest, Rest... rest) {
  Vec value = splat(highest);
  ((value = hn::MulAdd(value, x, splat(rest))), ...);
  return value;
}

}  // namespace kiln::detail::cpu::HWY_NAMESPACE
