#include "augment/warps.h"

#include <algorithm>

namespace ii {
namespace {

// The output's point (x, y) reads the input at (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]).
using Matrix = std::array<double, 6>;
using Point = std::array<double, 2>;

Point map(const Matrix& m, double x, double y) {
  return {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
}

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

Point center(const Step& step, size_t first, Size size) {
  if (step.values[first]) return {step.values[first + 1], step.values[first + 2]};
  return {size.width / 2.0, size.height / 2.0};
}

void add(const Step& step, Drawing& drawing, const Matrix& m, double height, double width) {
  drawing.add(
      {Op::kAffine,
       {height, width, step.values[1], step.values[2], m[0], m[1], m[2], m[3], m[4], m[5]}});
}

void add(const Step& step, Drawing& drawing, const Matrix& m) {
  add(step, drawing, m, drawing.size.height, drawing.size.width);
}

// Pillow rounds its sines so, which makes those of right angles exact.
double to_15_decimals(double value) {
  return static_cast<double>(std::nearbyintl(value * 1e15L)) / 1e15;
}

}  // namespace

void draw_rotation(const Step& step, Random&, Drawing& drawing) {
  double degrees = std::fmod(step.values[0], 360), width = drawing.size.width,
         height = drawing.size.height;
  if (degrees < 0) degrees += 360;
  const bool expand = step.values[3];
  if (expand && !step.values[4] && (degrees == 90 || degrees == 270)) {
    const Matrix left{0, -1, width, 1, 0, 0}, right{0, 1, 0, -1, 0, height};
    return add(step, drawing, degrees == 90 ? left : right, width, height);
  }
  const double cosine = to_15_decimals(std::cos(-radians(degrees))),
               sine = to_15_decimals(std::sin(-radians(degrees)));
  Matrix m{cosine, sine, 0, -sine, cosine, 0};
  const auto [x, y] = center(step, 4, drawing.size);
  const Point origin = map(m, -x, -y);
  m[2] = origin[0] + x;
  m[5] = origin[1] + y;
  if (expand) {
    const Point corners[] = {map(m, 0, 0), map(m, width, 0), map(m, width, height),
                             map(m, 0, height)};
    const auto extent = [&](int axis) {
      const auto [least, most] =
          std::minmax({corners[0][axis], corners[1][axis], corners[2][axis], corners[3][axis]});
      return std::ceil(most) - std::floor(least);
    };
    const Point moved = map(m, -(extent(0) - width) / 2, -(extent(1) - height) / 2);
    m[2] = moved[0];
    m[5] = moved[1];
    width = extent(0);
    height = extent(1);
  }
  add(step, drawing, m, height, width);
}

void draw_shear(const Step& step, Random&, Drawing& drawing) {
  Matrix m{1, 0, 0, 0, 1, 0};
  m[step.values[3] ? 3 : 1] = step.values[0];
  add(step, drawing, m);
}

void draw_shift(const Step& step, Random&, Drawing& drawing) {
  const bool down = step.values[3];
  double pixels = step.values[0];
  if (step.values[4]) pixels *= down ? drawing.size.height : drawing.size.width;
  Matrix m{1, 0, 0, 0, 1, 0};
  m[down ? 5 : 2] = step.values[5] ? std::trunc(static_cast<float>(pixels)) : pixels;
  add(step, drawing, m);
}

void draw_affine(const Step& step, Random& random, Drawing& drawing) {
  const auto shift = [&](int n, int side) {
    return std::nearbyint(random.uniform(-step.values[n] * side, step.values[n] * side));
  };
  const auto between = [&](int n) { return random.uniform(step.values[n], step.values[n + 1]); };
  const double angle = radians(step.values[0]);
  const double across = shift(3, drawing.size.width), down = shift(4, drawing.size.height);
  const double scale = between(5), shear_across = radians(between(7)),
               shear_down = radians(between(9));
  // The forward map is a shear and then a rotation. Its determinant is 1, so it is easily inverted.
  const double cosine = std::cos(angle - shear_down), sine = std::sin(angle - shear_down);
  const double slope = std::tan(shear_across), stretch = std::cos(shear_down);
  // torchvision's two versions round in different places, which can move a pixel by a level.
  const bool as_v2 = step.values[14];
  const double a = cosine / stretch, c = sine / stretch;
  const double b = -(as_v2 ? a * slope : cosine * slope / stretch) - std::sin(angle);
  const double d = -(as_v2 ? c * slope : sine * slope / stretch) + std::cos(angle);
  Matrix m{d / scale, -b / scale, 0, -c / scale, a / scale, 0};
  const auto [x, y] = center(step, 11, drawing.size);
  const Point origin = map(m, -x - across, -y - down);
  m[2] = as_v2 ? x - m[0] * (x + across) - m[1] * (y + down) : origin[0] + x;
  m[5] = as_v2 ? y - m[3] * (x + across) - m[4] * (y + down) : origin[1] + y;
  add(step, drawing, m);
}

}  // namespace ii
