require "minitest/autorun"

class SumTest < Minitest::Test
  def test_sum
    assert_equal 6, [1, 2, 3].sum
  end
end
