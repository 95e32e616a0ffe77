#pragma once

#include "kiln/base/tensor_data.hpp"

/// An HTML page of figures, without scripts or anything to fetch. All text in it stays text. Link `kiln::report`.
namespace kiln::report {

/// A number that stands out.
struct Figure {
  std::string label;  ///< Such as "test loss".
  std::string value;  ///< As it is shown.
};

/// A line in a chart.
struct Curve {
  std::string name;            ///< For the legend.
  std::vector<double> values;  ///< At 1, 2 and so on.
};

/// Pictures of one sample, side by side.
struct Tile {
  /// Each is [C, H, W], or a volume [C, D, H, W], of which the middle slice is shown. Floats outside 0 to 1 are scaled.
  std::vector<TensorData> pictures;
  std::string name;     ///< It is shown under the pointer.
  std::string heading;  ///< In bold, below.
  std::string remark;   ///< Below that.
};

/// Parts follow each other in the order in which they are added, side by side where there is room.
class Page {
 public:
  /// Starts it with a heading, and a line for each note.
  Page(const std::string& title, const std::vector<std::string>& notes);

  /// A row of figures.
  void add_figures(const std::vector<Figure>& figures);
  /// A chart of one curve or two, of one length.
  void add_curves(const std::string& title, const std::vector<Curve>& curves, const std::string& x_axis = "epoch");
  /// A dot for each prediction against its target, or for an even share of them if they are many.
  void add_scatter(const std::string& title, const std::vector<double>& targets,
                   const std::vector<double>& predictions);
  /// A confusion matrix. `counts[i][j]` is how often class i was taken for j, and `samples[i]` how often it came.
  void add_matrix(const std::string& remark, const std::vector<std::string>& classes,
                  const std::vector<std::vector<std::int64_t>>& counts, const std::vector<std::int64_t>& samples);
  /// A table whose first column is text, and may have line breaks.
  void add_table(const std::string& title, const std::vector<std::string>& headings,
                 const std::vector<std::vector<std::string>>& rows);
  /// A grid of small pictures.
  void add_tiles(const std::string& title, const std::string& remark, const std::vector<Tile>& tiles);
  /// Paragraphs, each with a start in bold and a rest.
  void add_texts(const std::string& title, const std::string& remark,
                 const std::vector<std::pair<std::string, std::string>>& texts);

  /// The whole page.
  std::string html() const;

 private:
  std::string start_;
  std::string parts_;
};

/// u8 [3, ...]: a mask of classes, with black for the first and a colour of its own for each other.
TensorData coloured(const TensorData& mask);

}  // namespace kiln::report
