#include <algorithm>
#include <functional>
#include <ranges>
#include <vector>

#include "conv/methods.hpp"

namespace kiln::detail::cpu::depthwise {
namespace {

/// A tap along one axis, and the source index that it reads.
struct Reach {
  Index tap;
  Index cell;

  bool operator==(const Reach&) const = default;
};

using Reaches = std::span<const Reach>;

/// Result indices, `spacing` apart, that use the taps of the first. From one to the next, the source index grows by
/// `step`.
struct Run {
  Index first;
  Index count;
};

/// One axis of a conv, or of its transpose, with the padding left out.
class AxisPlan {
 public:
  AxisPlan(const WindowAxis& axis, bool is_transposed)
      : size(is_transposed ? axis.input : axis.output),
        source_size(is_transposed ? axis.output : axis.input),
        spacing(is_transposed ? axis.stride : 1),
        step(is_transposed ? 1 : axis.stride),
        kernel_(axis.kernel),
        counts_(static_cast<std::size_t>(size)),
        reaches_(static_cast<std::size_t>(size * kernel_)) {
    for (Index out_index = 0; out_index < axis.output; ++out_index) {
      for (Index tap = 0; tap < axis.kernel; ++tap) {
        const Index cell = axis.cell(out_index, tap);
        if (cell < 0 || cell >= axis.input) continue;
        const Index result = is_transposed ? cell : out_index;
        reaches_[result * kernel_ + counts_[result]++] = {tap, is_transposed ? out_index : cell};
      }
    }
  }

  /// The taps of one result index.
  Reaches reaches(Index result) const { return Reaches(reaches_).subspan(result * kernel_, counts_[result]); }

  std::vector<Run> runs() const {
    std::vector<Run> all;
    for (Index phase = 0; phase < std::min(spacing, size); ++phase) {
      for (Index cell = phase; cell < size; cell += spacing) {
        const auto follows = [&](Reach now, Reach first) {
          return now == Reach{first.tap, first.cell + all.back().count * step};
        };
        if (cell > phase && std::ranges::equal(reaches(cell), reaches(all.back().first), follows))
          ++all.back().count;
        else
          all.push_back({cell, 1});
      }
    }
    return all;
  }

  Index size;
  Index source_size;
  Index spacing;
  Index step;

 private:
  Index kernel_;
  std::vector<Index> counts_;
  std::vector<Reach> reaches_;
};

class Plan {
 public:
  Plan(const ConvGeometry& conv, bool is_transposed)
      : conv_(conv),
        deep_(conv.window[0], is_transposed),
        high_(conv.window[1], is_transposed),
        wide_(conv.window[2], is_transposed),
        runs_(wide_.runs()) {}

  /// A line is the pixels of the result along its last axis.
  Index lines() const { return conv_.batch * deep_.size * high_.size; }
  Index line_floats() const { return wide_.size * conv_.groups; }
  Index work_per_line() const { return line_floats() * (conv_.weight().from(1).numel() / 4 + 1); }

  /// The source's lines that one line reads, if the depth is 1.
  auto source_lines(Index line) const {
    const Index first = line / high_.size * high_.source_size;
    return high_.reaches(line % high_.size) | std::views::transform([first](Reach y) { return first + y.cell; });
  }

  /// Calls `work(run)` for each run of one line. `taps` is scratch. The source may be a ring of `kept` lines.
  template <class Work>
  void for_each_run(Index line, std::vector<DepthwiseTap>& taps, const Work& work, Index kept = 0) const {
    const Index channels = conv_.groups;
    const Index sample = line / high_.size / deep_.size;
    for (const Run& run : runs_) {
      taps.clear();
      for (const Reach z : deep_.reaches(line / high_.size % deep_.size)) {
        for (const Reach y : high_.reaches(line % high_.size)) {
          const Index source_line = (sample * deep_.source_size + z.cell) * high_.source_size + y.cell;
          const Index pixel = (kept > 0 ? source_line % kept : source_line) * wide_.source_size;
          const Index tap = (z.tap * conv_.window[1].kernel + y.tap) * conv_.window[2].kernel;
          for (const Reach x : wide_.reaches(run.first))
            taps.push_back({(pixel + x.cell) * channels, (tap + x.tap) * channels});
        }
      }
      work(DepthwiseRun{.pixels = run.count,
                        .channels = channels,
                        .source_step = wide_.step * channels,
                        .result_start = line * line_floats() + run.first * channels,
                        .result_step = wide_.spacing * channels,
                        .taps = taps});
    }
  }

 private:
  ConvGeometry conv_;
  AxisPlan deep_;
  AxisPlan high_;
  AxisPlan wide_;
  std::vector<Run> runs_;
};

/// The forward pass, or with a transposed plan the input's gradient.
struct Filter {
  Filter(Plan how, const Array& weight, const Epilogue& epilogue, const Array& y)
      : plan(std::move(how)),
        filters(with_strides(weight, weight_strides(weight.shape()))),
        finish(epilogue.finish_at(0)),
        result(y.as<float>()) {}

  void write_line(Index line, const float* source, std::vector<DepthwiseTap>& taps, Index kept = 0) const {
    const auto write_run = [&](const DepthwiseRun& run) {
      simd().depthwise(run, source, filters.as<float>(), finish, result);
    };
    plan.for_each_run(line, taps, write_run, kept);
    float* pixels = result + line * plan.line_floats();
    if (finish.activation.needs_own_pass()) simd().activate(finish.activation, plan.line_floats(), pixels, pixels);
  }

  void run(const Array& source) const {
    const Index parts = parts_for(plan.lines(), plan.work_per_line());
    share_out_in_runs(plan.lines(), 1, plan.lines(), parts, [&](Index first, Index last) {
      std::vector<DepthwiseTap> taps;
      for (Index line = first; line < last; ++line) write_line(line, source.as<float>(), taps);
    });
  }

  Plan plan;
  Array filters;
  Finish finish;
  float* result;
};

}  // namespace

bool applies(const ConvGeometry& conv) {
  return conv.groups > 1 && conv.in_channels == conv.groups && conv.out_channels == conv.groups;
}

void forward(const ConvProblem& conv, const Array& x, const Array& weight, const Epilogue& epilogue, const Array& y) {
  Filter(Plan(conv, false), weight, epilogue, y).run(x);
}

void forward_from_lines(const ConvGeometry& conv, const direct::LineWriter& x, const Array& weight,
                        const Epilogue& epilogue, const Array& y) {
  const Filter filter(Plan(conv, false), weight, epilogue, y);
  const Index lines = filter.plan.lines();
  const Index kept = conv.window[1].reach();
  const Index line_floats = conv.window[2].input * conv.groups;
  const Index parts = parts_for(lines, filter.plan.work_per_line());
  TaskQueue queue(lines, parts);
  split(parts, parts, [&](Index part, Index, Index) {
    const Buffer<float> ring(kept * line_floats);
    std::vector<Index> held(static_cast<std::size_t>(kept), -1);
    std::vector<DepthwiseTap> taps;
    queue.drain_in_runs(part, 2, std::max<Index>(2, lines), [&](Index first, Index last) {
      for (Index line = first; line < last; ++line) {
        for (const Index needed : filter.plan.source_lines(line)) {
          if (std::exchange(held[needed % kept], needed) != needed) x(needed, ring.get() + needed % kept * line_floats);
        }
        filter.write_line(line, ring.get(), taps, kept);
      }
    });
  });
}

void input_gradient(const ConvProblem& conv, const Array& weight, const Array& dy, const Array& dx) {
  Filter(Plan(conv, true), weight, {}, dx).run(dy);
}

void weight_gradient(const ConvProblem& conv, const Array& x, const Array& dy, const Array& dw) {
  const Plan plan(conv, false);
  const Index parts = parts_for(plan.lines(), plan.work_per_line());
  const Index size = dw.numel();
  const Index spacing = round_up(size, 16);  // whole cache lines, so that threads share none
  const Buffer<float> sums(parts * spacing);
  split(plan.lines(), parts, [&](Index part, Index first, Index last) {
    float* own = sums.get() + part * spacing;
    std::fill_n(own, size, 0.0F);
    std::vector<DepthwiseTap> taps;
    for (Index line = first; line < last; ++line) {
      plan.for_each_run(line, taps, [&](const DepthwiseRun& run) {
        simd().depthwise_weight_gradient(run, x.as<float>(), dy.as<float>(), own);
      });
    }
  });
  float* total = dw.as<float>();
  std::copy_n(sums.get(), size, total);
  for (Index part = 1; part < parts; ++part)
    std::transform(total, total + size, sums.get() + part * spacing, total, std::plus());
}

}  // namespace kiln::detail::cpu::depthwise
