# frozen_string_literal: true

require_relative "../test_helper"

class DemoTest < Minitest::Test
  def demo(*arguments, env: {})
    spawn_process(RbConfig.ruby, "-I", Subprocess::LIB, File.expand_path("../../examples/demo.rb", __dir__), *arguments,
                  env:).tap(&:wait)
  end

  def file(content) = Tempfile.new.tap { |file| defer { file.close! } }.tap { File.binwrite(_1, content) }.path

  def test_two_workers_read_a_file_across_a_split
    process = demo(file("\uFEFF#{(1..200).to_a.join("\r\n\r\n")}"))

    assert_predicate process, :success?
    assert_match(/splits into.*worker-1.*worker-2.*Every line arrived, byte for byte: 200 in/m, process.stdout)
  end

  def test_a_users_stream_is_not_resharded_and_the_table_is_removed
    stream = kinesalite.create_stream
    env = { "AWS_ENDPOINT_URL_KINESIS" => kinesalite.endpoint, "AWS_ENDPOINT_URL_DYNAMODB" => dynalite.endpoint }

    assert_match(/Every line arrived/, demo("--stream", stream, file("one\ntwo\n"), env:).output)
    assert_equal 1, kinesalite.shards(stream).size
    wait_until { dynalite.dynamodb("ListTables")["TableNames"].empty? }

    assert_match(/\Ademo: .*stream absent.*\n\z/, demo("--stream", "absent", env:).stderr)
  end

  def test_a_bad_file_gets_one_line
    { "absent.txt" => /No such file/, file("\n \n") => /has no lines/ }.each do |path, cause|
      assert_match(/\Ademo: .*#{cause}.*\n\z/, demo(path).output)
    end
  end
end
