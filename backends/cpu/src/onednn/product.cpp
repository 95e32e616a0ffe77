#include "onednn/product.hpp"

#include "onednn/engine.hpp"
#include "onednn/team.hpp"

namespace kiln::detail::cpu::onednn {
namespace {

bool is_dense(const Matrix<float>& x) {
  return (x.column_stride == 1 && x.row_stride == x.columns) || (x.row_stride == 1 && x.column_stride == x.rows);
}

struct RoundedMatrix {
  explicit RoundedMatrix(const Matrix<float>& x)
      : layout({x.rows, x.columns}, dnnl::memory::data_type::bf16, dnnl::memory::dims{x.row_stride, x.column_stride}),
        values(converted({{{x.rows * x.columns}}, {1}, reinterpret_cast<std::byte*>(x.data), nullptr}, DType::bf16)) {}

  dnnl::memory memory() const { return {layout, engine(), values.data}; }

  dnnl::memory::desc layout;
  Array values;
};

}  // namespace

bool has_amx() {
  const auto amx = static_cast<unsigned>(dnnl::cpu_isa::avx512_core_amx);
  return (static_cast<unsigned>(dnnl::get_effective_cpu_isa()) & amx) == amx;
}

bool multiply_in_bf16(const MatrixJob<float>& job) {
  constexpr Index shortest_side = 32;
  constexpr Index fewest_products = 1 << 22;
  const Index rows = job.a.rows;
  const Index columns = job.b.columns;
  if (std::min({rows, columns, job.b.rows}) < shortest_side || rows * columns * job.b.rows < fewest_products ||
      job.threads < Cpu::threads() || !is_dense(job.a) || !is_dense(job.b))
    return false;
  const RoundedMatrix a(job.a);
  const RoundedMatrix b(job.b);
  const detail::onednn::GuaranteedTeam team(job.threads);
  try {
    const dnnl::memory::desc c({rows, columns}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ab);
    // oneDNN caches the primitive.
    const dnnl::matmul::primitive_desc product(engine(), a.layout, b.layout, c, with_own_scratch());
    const Buffer<std::byte> scratch(static_cast<Index>(product.scratchpad_desc().get_size()));
    dnnl::matmul(product).execute(dnnl::stream(engine()),
                                  {{DNNL_ARG_SRC, a.memory()},
                                   {DNNL_ARG_WEIGHTS, b.memory()},
                                   {DNNL_ARG_DST, {c, engine(), job.c}},
                                   {DNNL_ARG_SCRATCHPAD, {product.scratchpad_desc(), engine(), scratch.get()}}});
  } catch (const dnnl::error& error) {
    fail("matmul: oneDNN failed on [{0}, {1}] and [{1}, {2}]: {3}", rows, job.b.rows, columns, error.what());
  }
  return true;
}

}  // namespace kiln::detail::cpu::onednn
