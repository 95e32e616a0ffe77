// torch.fft.

#include "kiln/fft/formulas.hpp"
#include "operators.hpp"

namespace kiln::detail::pt2 {
namespace {

using fft::Norm;

/// Without dims, the transform takes as many last axes as there are sizes, or all.
fft::Options options_for(const Array& x, const Dims& sizes, const Dims& dims, const std::string& norm) {
  const std::size_t count = sizes.empty() ? x.rank() : std::min(sizes.size(), x.rank());
  return {dims.empty() ? Dims::range(x.rank() - count, x.rank()) : dims, sizes, parse_enum<Norm>(norm)};
}

template <bool Inverse>
Complex complex_transform(Complex z, Dims sizes, Dims dims, std::string norm) {
  return unpacked(fft::transform(packed(z), options_for(z.re, sizes, dims, norm), Inverse));
}

template <bool Inverse>
Complex transform_of_real(Operand x, Dims sizes, Dims dims, std::string norm) {
  return unpacked(fft::from_real<Interpreted>(x, options_for(x, sizes, dims, norm), Inverse));
}

template <bool Inverse>
Array transform_to_real(Complex z, Dims sizes, Dims dims, std::string norm) {
  return fft::to_real(packed(z), options_for(z.re, sizes, dims, norm), Inverse);
}

/// The core operators say what to divide by: nothing, the root of the number of points, or that number.
Norm norm_dividing_by(std::int64_t choice, bool is_inverse) {
  if (choice == 1) return Norm::ortho;
  return (choice == 2) == is_inverse ? Norm::backward : Norm::forward;
}

template <bool Inverse>
Array shifted(Array x, Dims dims) {
  for (const std::int64_t dim : dims.empty() ? Dims::range(0, x.rank()) : dims)
    x = rolled(x, Inverse ? (x.size(dim) + 1) / 2 : x.size(dim) / 2, dim);
  return x;
}

/// In the middle of a frame of `n_fft` samples.
Array frame_window(const MaybeArray& given, std::optional<SymInt> length, std::int64_t n_fft, DType dtype) {
  const Array window = given ? *given : filled({length.value_or(n_fft)}, 1, dtype);
  const SymInt missing = combine_sizes(SizeOp::subtract, n_fft, window.size(0));
  return padded(window, {missing / 2, missing - missing / 2}, PadMode::constant, window.scalar(0));
}

Arguments short_time_transform(const Call& call, Array x, std::int64_t n_fft, std::int64_t hop,
                               std::optional<SymInt> length, MaybeArray window, bool center, std::string pad_mode,
                               bool normalized, bool onesided, bool /*return_complex*/) {
  const Array y = fft::stft(x, frame_window(window, length, n_fft, x.dtype()),
                            {hop, center, parse_enum<PadMode>(pad_mode), normalized, onesided});
  return {call.type().is_complex ? Argument{unpacked(y)} : Argument{y}};
}

Array signal_from_frames(Complex z, std::int64_t n_fft, std::int64_t hop, std::optional<SymInt> window_length,
                         MaybeArray window, bool center, bool normalized, std::optional<bool> onesided,
                         std::optional<SymInt> length) {
  return fft::istft(packed(z), frame_window(window, window_length, n_fft, z.re.dtype()),
                    {.hop_length = hop,
                     .center = center,
                     .normalized = normalized,
                     .onesided = onesided.value_or(z.re.size(-2) != n_fft)},
                    length);
}

template <class Function>
void add_transforms(OperatorTable& table, std::string_view name, Function function) {
  table.add(text("fft_{}(self, n=[], dim=-1, norm='backward')", name), function);
  table.add(text("fft_{}2(self, s=[], dim=[-2,-1], norm='backward')", name), function);
  table.add(text("fft_{}n(self, s=[], dim=[], norm='backward')", name), function);
}

}  // namespace

void add_fourier(OperatorTable& table) {
  add_transforms(table, "fft", complex_transform<false>);
  add_transforms(table, "ifft", complex_transform<true>);
  add_transforms(table, "rfft", transform_of_real<false>);
  add_transforms(table, "ihfft", transform_of_real<true>);
  add_transforms(table, "irfft", transform_to_real<true>);
  add_transforms(table, "hfft", transform_to_real<false>);
  table.add("_fft_c2c(self, dim, normalization, forward)", [](Complex z, Dims dims, std::int64_t choice, bool forward) {
    return unpacked(fft::transform(packed(z), {dims, {}, norm_dividing_by(choice, !forward)}, !forward));
  });
  table.add("_fft_r2c(self, dim, normalization, onesided)", [](Array x, Dims dims, std::int64_t choice, bool onesided) {
    const fft::Options options{dims, {}, norm_dividing_by(choice, false)};
    return unpacked(onesided ? fft::from_real(x, options, false) : fft::transform(fft::as_complex(x), options, false));
  });
  table.add(
      "_fft_c2r(self, dim, normalization, last_dim_size)", [](Complex z, Dims dims, std::int64_t choice, SymInt last) {
        require(!dims.empty(), "there is no dim");
        return fft::to_real(
            packed(z), {dims, Dims::filled(dims.size() - 1, -1) + Dims{last}, norm_dividing_by(choice, true)}, true);
      });
  table.add_linear("fft_fftshift(self, dim=[])", shifted<false>);
  table.add_linear("fft_ifftshift(self, dim=[])", shifted<true>);
  table.add("fft_fftfreq(n, d=1)", [](SymInt n, double spacing) {
    return where(counting(n) < (n + 1) / 2, counting(n), counting(n) - n).cast(DType::f64) / n / spacing;
  });
  table.add("fft_rfftfreq(n, d=1)",
            [](SymInt n, double spacing) { return counting(n / 2 + 1).cast(DType::f64) / n / spacing; });
  const std::string_view frames = "self, n_fft, hop_length=0, win_length=None, window=None";
  const std::string_view rest = "pad_mode='reflect', normalized=False, onesided=True, return_complex=True";
  table.add(text("stft({}, center=False, {})", frames, rest), short_time_transform);
  table.add(text("aten.stft.center({}, center=True, {})", frames, rest), short_time_transform);
  table.add(text("istft({}, center=True, normalized=False, onesided=None, length=None, return_complex:False)", frames),
            signal_from_frames);
}

}  // namespace kiln::detail::pt2
