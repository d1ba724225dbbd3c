# frozen_string_literal: true

module CostBench
  # Groups of horizontal bars as an SVG, each group on a scale of its own.
  class Chart
    WIDTH = 760
    LINE = 20
    LABELS = 130
    LONGEST_BAR = 170
    OURS = "telekinesis"

    # +columns+ is an Array of Hashes: {title => {client's name => [value, text]}}.
    def initialize(heading, columns)
      @heading = heading
      @columns = columns
    end

    def to_svg
      drawn = @columns.map { |groups| groups.flat_map { |title, bars| lines(title, bars) } }
      height = (drawn.map(&:size).max + 2) * LINE
      body = drawn.each_with_index.flat_map do |lines, column|
        lines.each_with_index.filter_map do |line, row|
          %(<g transform="translate(#{16 + (column * WIDTH / drawn.size)} #{(row + 3) * LINE})">#{line}</g>) if line
        end
      end
      <<~SVG
        <svg xmlns="http://www.w3.org/2000/svg" width="#{WIDTH}" height="#{height}" font-family="sans-serif" font-size="13" fill="#24292f">
        <rect width="100%" height="100%" rx="6" fill="#fff"/>
        <text x="16" y="28" font-size="15">#{@heading}</text>
        #{body.join("\n")}
        </svg>
      SVG
    end

    private

    def lines(title, bars)
      longest = bars.values.map(&:first).max
      drawn = bars.sort_by(&:last).map do |name, (value, text)|
        length = (LONGEST_BAR * value / longest).round(1)
        colour = name == OURS ? "#cc342d" : "#afb8c1"
        %(<text>#{name}</text><rect x="#{LABELS}" y="-11" width="#{length}" height="14" fill="#{colour}"/>) +
          %(<text x="#{(LABELS + length + 6).round}">#{text}</text>)
      end
      [%(<text font-weight="bold">#{title}</text>), *drawn, nil]
    end
  end
end
