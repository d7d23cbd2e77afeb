#include "table.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "pulld/base/text.hpp"

namespace pulld::ctl {
namespace {

constexpr std::size_t gap = 2;
constexpr std::size_t narrowest_column = 16;
// In a pipe a wider cell juts out, or one pull with thousands of pods would pad every line.
constexpr std::size_t widest_padding = 200;
constexpr std::string_view ellipsis = "...";

struct Character {
  std::size_t bytes;
  std::size_t width;  // In terminal cells.
};

std::vector<Character> characters_of(std::string_view text) {
  std::vector<Character> characters;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t decoded = utf8proc_iterate(
        reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
    characters.push_back(decoded > 0
                             ? Character{static_cast<std::size_t>(decoded),
                                         static_cast<std::size_t>(utf8proc_charwidth(point))}
                             : Character{1, 1});
    text.remove_prefix(characters.back().bytes);
  }
  return characters;
}

// The bytes in as many whole characters as fit the width.
template <class Iterator>
std::size_t bytes_within(Iterator character, Iterator end, std::size_t width) {
  std::size_t bytes = 0;
  for (; character != end && character->width <= width; ++character) {
    width -= character->width;
    bytes += character->bytes;
  }
  return bytes;
}

// Breaks printable text at spaces where it can.
Lines wrap(std::string_view text, std::size_t width) {
  Lines lines;
  while (!text.empty()) {
    const auto characters = characters_of(text);
    std::size_t end = std::max(bytes_within(characters.begin(), characters.end(), width),
                               characters.front().bytes);
    const std::size_t space = text.rfind(' ', end);
    if (end < text.size() && space > 0 && space != std::string_view::npos) end = space;
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(end);
    if (text.starts_with(' ')) text.remove_prefix(1);
  }
  return lines;
}

std::string paint(const std::string& text, Tone tone, const Screen& screen) {
  if (!screen.colour || tone == Tone::plain || text.empty()) return text;
  constexpr std::array codes{"", "\x1b[2m", "\x1b[32m", "\x1b[33m", "\x1b[31m"};
  return codes.at(static_cast<std::size_t>(tone)) + text + "\x1b[0m";
}

std::vector<std::size_t> natural_widths(const std::vector<Column>& columns,
                                        const std::vector<Row>& rows) {
  std::vector<std::size_t> widths;
  for (const Column& column : columns) {
    std::size_t width = std::max(column.title.size(), column.least_width);
    for (const Row& row : rows) {
      width = std::max(width, display_width(printable(row.cells.at(widths.size()).text)));
    }
    widths.push_back(width);
  }
  return widths;
}

void shrink(std::vector<std::size_t>& widths, const std::vector<Column>& columns,
            std::size_t room) {
  while (std::accumulate(widths.begin(), widths.end(), gap * widths.size()) > room + gap) {
    std::size_t* widest = nullptr;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::size_t floor = widest != nullptr ? *widest : narrowest_column;
      if (columns[i].shrinks && widths[i] > floor) widest = &widths[i];
    }
    if (widest != nullptr) {
      --*widest;
    } else {
      widths.pop_back();
    }
  }
}

std::string render_cells(const std::vector<Cell>& cells, const std::vector<std::size_t>& widths,
                         const Screen& screen) {
  std::string line;
  for (std::size_t i = 0; i < widths.size(); ++i) {
    const std::string text =
        fit(cells.at(i).text, screen.columns ? std::optional{widths[i]} : std::nullopt);
    line += paint(text, cells[i].tone, screen);
    line.append(widths[i] - std::min(widths[i], display_width(text)) + gap, ' ');
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

}  // namespace

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  for (const Character& character : characters_of(text)) width += character.width;
  return width;
}

std::string fit(std::string_view text, std::optional<std::size_t> width) {
  std::string safe = printable(text);
  if (!width || display_width(safe) <= *width) return safe;
  if (*width <= ellipsis.size()) return std::string{ellipsis.substr(0, *width)};
  // The end gets more, as it holds an image's name and tag, and an error's cause.
  const std::size_t room = *width - ellipsis.size();
  const auto characters = characters_of(safe);
  const std::size_t head = bytes_within(characters.begin(), characters.end(), room / 3);
  const std::size_t tail = bytes_within(characters.rbegin(), characters.rend(), room - room / 3);
  return safe.replace(head, safe.size() - head - tail, ellipsis);
}

std::string render_line(const Cell& cell, const Screen& screen) {
  return paint(fit(cell.text, screen.columns), cell.tone, screen);
}

Lines render_paragraph(const Cell& cell, const Screen& screen) {
  Lines lines = screen.columns ? wrap(printable(cell.text), *screen.columns) : Lines{cell.text};
  for (std::string& line : lines) line = render_line({line, cell.tone}, screen);
  return lines;
}

Lines render_table(const std::vector<Column>& columns, const std::vector<Row>& rows,
                   const Screen& screen) {
  std::vector<std::size_t> widths = natural_widths(columns, rows);
  const std::string indent(widths.front() + gap, ' ');
  Screen note_screen = screen;
  if (screen.columns) {
    shrink(widths, columns, *screen.columns);
    note_screen.columns = *screen.columns - std::min(*screen.columns, indent.size());
  } else {
    for (std::size_t& width : widths) width = std::min(width, widest_padding);
  }

  std::vector<Cell> titles;
  titles.reserve(columns.size());
  for (const Column& column : columns) titles.push_back({column.title});
  Lines lines{render_cells(titles, widths, screen)};
  for (const Row& row : rows) {
    lines.push_back(render_cells(row.cells, widths, screen));
    if (note_screen.columns == 0) continue;
    for (const Cell& note : row.notes) {
      const Lines parts = row.wrap_notes ? render_paragraph(note, note_screen)
                                         : Lines{render_line(note, note_screen)};
      for (const std::string& part : parts) lines.push_back(indent + part);
    }
  }
  return lines;
}

}  // namespace pulld::ctl
