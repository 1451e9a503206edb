// The expected tensors are what PyTorch 2.13 gives, to seven digits.

#include "ir/ops/args.h"
#include "ir/ops/default_dtype.h"
#include "ir/text/printer.h"
#include "tests/ops/calls.h"

namespace braze::detail::test {
namespace {

/// Each expectation is the gradients of the first result's sum, for the floating arguments.
void check_gradients(const std::vector<Expectation>& table) {
  for (const auto& [text, gradients] : table) {
    INFO(text);
    const Call call(text);
    std::vector<int> floating;
    for (int i = 0; i < std::ssize(call.arguments); ++i)
      if (call.arguments[i].is_tensor() && is_floating(Tensor(call.arguments[i]).dtype()))
        floating.push_back(i);
    check_same(Datum::list(interpret_with_gradients(*call.graph, call.arguments, floating, {}).gradients),
               read_data(gradients));
  }
}

TEST_CASE("Arithmetic promotes and rounds as PyTorch does") {
  check_results({
      {"aten::add i8[2]=100,-100 i8[]=100 2", "i8[2]=44,100"},
      {"aten::add u8[2]=1,2 0.5", "f32[2]=1.5,2.5"},
      {"aten::add bool[2]=0,1 bool[2]=0,1", "bool[2]=0,1"},
      {"aten::add f16[2]=1,2 f64[]=0.1 3", "f16[2]=1.299805,2.300781"},
      {"aten::rsub i32[2]=1,2 10 3", "i32[2]=7,4"},
      // Unlike PyTorch's kernel, it keeps NaN and infinity, as add followed by relu does.
      {"aten::_add_relu f32[3]=-3,nan,inf f32[3]=1,1,1 2", "f32[3]=0,nan,inf"},
      {"aten::div i64[2]=7,-7 2", "f32[2]=3.5,-3.5"},
      {"aten::div i64[4]=7,-7,7,-7 i64[4]=2,2,-2,-2 'floor'", "i64[4]=3,-4,-4,3"},
      {"aten::div i64[4]=7,-7,7,-7 i64[4]=2,2,-2,-2 'trunc'", "i64[4]=3,-3,-3,3"},
      {"aten::floor_divide f32[4]=1,-1,5,1 f32[4]=0.1,inf,-2,0", "f32[4]=9,-1,-3,inf"},
      {"aten::remainder i8[3]=-7,7,-128 i8[3]=3,-3,-1", "i8[3]=2,-2,0"},
      {"aten::remainder 7 f32[2]=-2,2.5", "f32[2]=-1,2"},
      {"aten::fmod f32[2]=-7,7 2.5", "f32[2]=-2,2"},
      {"aten::pow f32[3]=-inf,0,4 0.5", "f32[3]=nan,0,2"},
      {"aten::pow f32[2]=0,2 -2", "f32[2]=inf,0.25"},
      {"aten::pow bool[2]=0,1 2", "i64[2]=0,1"},
      {"aten::pow 2 i32[3]=0,3,-1", "i32[3]=1,8,0"},
      {"aten::floor i64[2]=-3,3", "i64[2]=-3,3"},
      {"aten::round f64[2]=1.2345,1250 -2", "f64[2]=0,1200"},
      {"aten::sign f32[4]=-2,0,nan,3", "f32[4]=-1,0,0,1"},
      {"aten::lerp f32[2]=1,1 f32[2]=3,3 f32[2]=0.25,1", "f32[2]=1.5,3"},
      {"aten::addcdiv f32[2]=1,2 f32[2]=1,1 f32[2]=4,8 2", "f32[2]=1.5,2.25"},
      {"aten::nan_to_num f16[4]=nan,inf,-inf,1 None None -5.0", "f16[4]=0,65504,-5,1"},
      {"aten::logaddexp f32[3]=inf,-inf,100 f32[3]=inf,-inf,101", "f32[3]=inf,-inf,101.3133"},
      {"aten::xlogy f32[3]=0,0,2 f32[3]=0,nan,3", "f32[3]=0,nan,2.197225"},
  });
}

TEST_CASE("Selection and logic keep NaN where PyTorch does") {
  check_results({
      {"aten::clamp f32[3]=-1,nan,5 0 2.5", "f32[3]=0,nan,2.5"},
      {"aten::clamp i64[2]=1,5 None 2.5", "f32[2]=1,2.5"},
      {"aten::clamp f32[2]=0,0 f32[2]=nan,3 f32[2]=1,1", "f32[2]=nan,1"},
      {"aten::where bool[2]=1,0 1 2.5", "f32[2]=1,2.5"},
      {"aten::masked_fill i32[2,2] bool[2]=1,0 -1.5", "i32[2,2]=-1,1,-1,3"},
      {"aten::fmax f32[3]=nan,1,2 f32[3]=1,nan,3", "f32[3]=1,1,3"},
      {"aten::isclose f32[4]=1,1,inf,nan f32[4]=1.05,1.2,inf,nan 0.1", "bool[4]=1,0,1,0"},
      {"aten::isclose f32[2]=nan,inf f32[2]=nan,1 0.5 0.5 True", "bool[2]=1,0"},
      {"aten::logical_xor f32[3]=0,nan,2 i8[3]=0,0,1", "bool[3]=0,1,0"},
      {"aten::bitwise_xor 6 i8[2]=3,5", "i8[2]=5,3"},
      {"aten::isinf i64[2]", "bool[2]=0,0"},
      {"aten::isfinite f16[3]=inf,nan,1", "bool[3]=0,0,1"},
      {"aten::signbit f32[3]=-0.0,0,-1", "bool[3]=1,0,1"},
  });
}

TEST_CASE("Activations are right far from zero") {
  check_results({
      {"aten::softplus f32[4]=-200,0,30,200 1 20", "f32[4]=0,0.6931472,30,200"},
      {"aten::elu f32[3]=-200,-1,200 2 3 0.5", "f32[3]=-6,-2.360816,600"},
      {"aten::selu f32[2]=-1,1", "f32[2]=-1.111331,1.050701"},
      {"aten::celu f32[2]=-1,1 2", "f32[2]=-0.7869387,1"},
      {"aten::gelu f32[3]=-20,1,20", "f32[3]=0,0.8413447,20"},
      {"aten::gelu f32[3]=-20,1,20 'tanh'", "f32[3]=0,0.841192,20"},
      {"aten::silu bf16[2]=-1,3", "bf16[2]=-0.2695312,2.859375"},
      {"aten::mish f32[3]=-200,1,200", "f32[3]=0,0.8650984,200"},
      {"aten::log_sigmoid f32[3]=-200,0,200", "f32[3]=-200,-0.6931472,0"},
      {"aten::hardswish f32[3]=-4,1,4", "f32[3]=0,0.6666667,4"},
      {"aten::hardsigmoid f32[3]=-4,1.5,4", "f32[3]=0,0.75,1"},
      {"aten::hardtanh i8[3]=-5,0,5 -1.5 2.5", "i8[3]=-1,0,2"},
      {"aten::softshrink f32[4]=-2,0.5,2,nan 0.5", "f32[4]=-1.5,0,1.5,nan"},
      {"aten::prelu f32[1,2,2]=-1,1,-1,1 f32[2]=0.5,0.25", "f32[1,2,2]=-0.5,1,-0.25,1"},
      {"aten::glu f32[2,2] 0", "f32[1,2]=0,0.9525741"},
      {"aten::rrelu f32[2]=-8,8 0.25 0.5 False None", "f32[2]=-3,8"},
  });
}

TEST_CASE("Views and movement pick the right elements") {
  check_results({
      {"aten::slice i8[5] 0 None -1 2", "i8[2]=0,2"},
      {"aten::narrow i8[5] 0 i64[]=-2 2", "i8[2]=3,4"},
      {"aten::squeeze i8[1,2,1,1] [0,1,-1]", "i8[2,1]=0,1"},
      {"aten::squeeze i8[] 0", "i8[]=0"},
      {"aten::flatten i8[]=3 0 -1", "i8[1]=3"},
      {"aten::unflatten i8[6] 0 [-1,3]", "i8[2,3]=0,1,2,3,4,5"},
      {"aten::expand i8[2,1] [1,-1,2]", "i8[1,2,2]=0,0,1,1"},
      {"aten::movedim i8[1,2,3] [0,1] [2,0]", "i8[2,3,1]=0,1,2,3,4,5"},
      {"aten::chunk i8[5] 3 0", "{i8[2]=0,1;i8[2]=2,3;i8[1]=4}"},
      {"aten::chunk i8[0] 2 0", "{i8[0];i8[0]}"},
      {"aten::tensor_split i8[5] 3 0", "{i8[2]=0,1;i8[2]=2,3;i8[1]=4}"},
      {"aten::unbind i8[2,2] 1", "{i8[2]=0,2;i8[2]=1,3}"},
      {"aten::cat {i8[1,2];f32[0];u8[1,2]} -2", "f32[2,2]=0,1,0,1"},
      {"aten::stack {i8[];i16[]=4} 0", "i16[2]=0,4"},
      {"aten::repeat i8[2] [2,2]", "i8[2,4]=0,1,0,1,0,1,0,1"},
      {"aten::constant_pad_nd i8[2,3] [-1,1,1,0] 9", "i8[3,3]=9,9,9,1,2,9,4,5,9"},
      {"aten::tril i8[2,3]=1,2,3,4,5,6 1", "i8[2,3]=1,2,0,4,5,6"},
      {"aten::triu bool[2,2]=1,1,1,1 0", "bool[2,2]=1,1,0,1"},
  });
}

TEST_CASE("Factories follow their options") {
  check_results({
      {"aten::full [2] 1.5", "f32[2]=1.5,1.5"},
      {"aten::full [2] True", "bool[2]=1,1"},
      {"aten::full_like i8[2] 2.5", "i8[2]=2,2"},
      {"aten::new_ones i8[2] [1,2] 7", "f64[1,2]=1,1"},
      {"aten::arange 5 0 -2", "i64[3]=5,3,1"},
      {"aten::arange 0 1 0.25", "f32[4]=0,0.25,0.5,0.75"},
      {"aten::linspace 0 1 3", "f32[3]=0,0.5,1"},
      {"aten::eye 2 3", "f32[2,3]=1,0,0,0,1,0"},
      {"aten::tensor [1,2]", "i64[2]=1,2"},
      {"aten::to f32[2]=1.5,-1.5 3", "i32[2]=1,-1"},
  });
}

TEST_CASE("Reductions handle ties, NaN, empty and 0-dim tensors") {
  check_results({
      {"aten::sum i8[2]=100,100", "i64[]=200"},
      {"aten::sum f32[0,2] [0]", "f32[2]=0,0"},
      {"aten::sum f32[]=3 [-1] True", "f32[]=3"},
      {"aten::prod i8[2]=100,100 0 False 1", "i8[]=16"},
      {"aten::mean f32[0]", "f32[]=nan"},
      {"aten::mean i8[2,2] [1] True 7", "f64[2,1]=0.5,2.5"},
      {"aten::amax bool[2,2]=0,0,0,1 [1]", "bool[2]=0,1"},
      {"aten::max f32[2,3]=1,3,3,2,nan,nan 1 ->2", "f32[2]=3,nan i64[2]=1,1"},
      {"aten::min f32[]=2 0 ->2", "f32[]=2 i64[]=0"},
      {"aten::argmin i8[2,2]=3,1,1,2^T None True", "i64[1,1]=1"},
      {"aten::any u8[2,2]=0,0,0,7 1", "u8[2]=0,1"},
      {"aten::all f32[0,2] 0", "bool[2]=1,1"},
      {"aten::any f32[2] []", "bool[2]=0,1"},
      {"aten::logsumexp f32[3,2]=1000,1000,-inf,-inf,inf,0 [1]", "f32[3]=1000.693,-inf,inf"},
      {"aten::var f32[3]=10001,10002,10003 False", "f32[]=0.6666667"},
      {"aten::var f32[1] True", "f32[]=nan"},
      {"aten::std_mean f32[2,3] [1] 0.5 True ->2", "f32[2,1]=0.8944272,0.8944272 f32[2,1]=1,4"},
      {"aten::linalg_vector_norm f32[3]=3,0,-4 3", "f32[]=4.497941"},
      {"aten::linalg_vector_norm f32[3]=3,0,-4 -inf", "f32[]=0"},
      {"aten::sum_to_size i8[2,2] [1,2]", "i64[1,2]=2,4"},
      {"aten::sum_to_size u8[]=3 []", "i64[]=3"},
      {"aten::mse_loss f32[2]=1,3 f32[2]=0,0 1", "f32[]=5"},
      {"aten::huber_loss f32[2]=1,3 f32[2]=0,0 0 2.0", "f32[2]=0.5,4"},
  });
}

TEST_CASE("Normalisations and products") {
  check_results({
      {"aten::softmax f32[3]=1000,1000,-inf 0", "f32[3]=0.5,0.5,0"},
      {"aten::log_softmax i8[2] 0 7", "f64[2]=-1.313262,-0.3132617"},
      {"aten::softmax f32[2,0] 1", "f32[2,0]"},
      {"aten::layer_norm f32[2]=1001,1003 [2] f32[2]=2,3 f32[2]=1,1", "f32[2]=-0.99999,3.999985"},
      {"aten::rms_norm f32[2]=3,4 [2]", "f32[2]=0.8485281,1.131371"},
      {"aten::group_norm f32[1,4,1]=0,2,0,4 2 f32[4] None", "f32[1,4,1]=0,0.999995,-1.999997,2.999996"},
      {"aten::matmul i8[2] i8[2,2,1]", "i8[2,1]=1,3"},
      {"aten::matmul f32[2,1,1,2] f32[2,2,1]", "f32[2,2,1,1]=1,3,3,13"},
      {"aten::matmul f32[2,0] f32[0,1]", "f32[2,1]=0,0"},
      {"aten::addmm f32[1]=nan f32[1,2] f32[2,2] 0 2", "f32[1,2]=4,6"},
      {"aten::linear f32[2,1,2] f32[1,2]=1,2 f32[1]=5", "f32[2,1,1]=7,13"},
  });
}

TEST_CASE("Searches take a sorter, and bags a padding row from the end") {
  check_results({
      {"aten::searchsorted f32[3]=5,1,3 f32[2]=2,4 False False None i64[3]=1,2,0", "i64[2]=1,2"},
      {"aten::searchsorted i64[3]=1,3,5 3.5 True", "i32[]=2"},
      {"aten::pairwise_distance i64[1,2]=3,4 i64[1,2]=1,1 2.0 1", "f32[1]=5"},
  });
  const std::string bags = " f32[3,1]=1,2,4 i64[3] i64[1] False 0 False None False -1 ->4";
  check_same(Call("aten::embedding_bag" + bags).result(), read_tensor("f32[1,1]=3"));
  check_same(Call("aten::_embedding_bag" + bags).result(), read_tensor("f32[1,1]=7"));
}

TEST_CASE("The statistics of a group norm have gradients") {
  const Call call("aten::native_group_norm f32[1,1,2]=1,3 None None 1 1 2 1 0.0 ->3");
  const Data cotangents = flatten({read_data("f32[1,1,2]=0,0 f32[1,1]=1 f32[1,1]=2")});
  check_same(interpret_with_gradients(*call.graph, call.arguments, {0}, cotangents).gradients[0],
             read_tensor("f32[1,1,2]=1.5,-0.5"));
}

TEST_CASE("Bounds on halves are rounded where PyTorch rounds them") {
  check_results({
      {"aten::hardshrink f16[2]=0.3,0.301 0.3", "f16[2]=0,0.301"},
      {"aten::fmod f16[1]=0.1 0.1", "f16[1]=0"},
      {"aten::remainder f16[1]=0.1 0.1", "f16[1]=0"},
      {"aten::div f16[2]=0.1,0.9 0.1 'trunc'", "f16[2]=0,8"},
      {"aten::softshrink f16[1]=0.3 0.3", "f16[1]=4.8816204e-05"},
  });
  check_gradients({
      {"aten::hardshrink f16[2]=0.3,0.301 0.3", "f16[2]=0,1"},
      {"aten::softshrink bf16[2]=0.3,0.31 0.3", "bf16[2]=0,1"},
      {"aten::logit f16[1]=0.1 0.1", "f16[1]=11.1171875"},
  });
}

TEST_CASE("nearest places the samples of a small image by its sizes, and of a signal by the factor") {
  check_results({
      {"aten::upsample_nearest2d f32[1,1,1,4] None [1.0,1.2]", "f32[1,1,1,4]=0,1,2,3"},
      {"aten::upsample_nearest2d f32[1,1,1,2] None [1.0,2.4]", "f32[1,1,1,4]=0,0,1,1"},
      {"aten::upsample_nearest1d f32[1,1,4] None [1.2]", "f32[1,1,4]=0,0,1,2"},
  });
}

TEST_CASE("The gradient of nearest goes to the samples that were picked") {
  check_gradients({{"aten::upsample_nearest1d f32[1,1,4] None [1.2]", "f32[1,1,4]=2,1,1,0"}});
}

TEST_CASE("grid_sample treats a position that is not finite as PyTorch's CPU does") {
  const std::string image = "aten::grid_sampler f32[1,1,1,2]=1,2 f32[1,1,3,2]=nan,0,0,inf,9,0 ";
  const std::string volume = "aten::grid_sampler f32[1,1,1,1,2]=1,2 f32[1,1,1,1,3]=nan,0,0 ";
  check_results({
      {image + "0 0 False", "f32[1,1,1,3]=nan,nan,0"},
      {image + "1 0 False", "f32[1,1,1,3]=0,0,0"},
      {image + "2 0 False", "f32[1,1,1,3]=nan,nan,0"},
      {image + "0 1 False", "f32[1,1,1,3]=1,1.5,2"},
      {volume + "0 0 False", "f32[1,1,1,1,1]=0"},
      {volume + "0 1 False", "f32[1,1,1,1,1]=2"},
  });
}

TEST_CASE("sinc, the certain draws, and the ops that add dimensions") {
  check_results({
      {"aten::sinc f64[4]=0,0.05,-0.5,inf", "f64[4]=1,0.9958927,0.6366198,nan"},
      {"aten::sinc i64[1]", "f32[1]=1"},
      {"aten::bernoulli f16[2]=0,1", "f16[2]=0,1"},
      {"aten::bernoulli i8[2,2] f32[2]=1,0", "i8[2,2]=1,0,1,0"},
      {"aten::bernoulli f32[2]=1,0 None f32[2]", "f32[2]=1,0"},
      {"aten::native_dropout f32[2]=1,2 1 None ->2", "f32[2]=0,0 bool[2]=0,0"},
      {"aten::native_dropout f32[2]=1,2 1 False ->2", "f32[2]=1,2 bool[2]=1,1"},
      {"aten::atleast_1d f32[]", "f32[1]"},
      {"aten::atleast_3d {f32[];f32[2];f32[2,3]}", "{f32[1,1,1];f32[1,2,1];f32[2,3,1]}"},
      {"aten::mH f32[1,2,2]", "f32[1,2,2]=0,2,1,3"},
  });
  check_gradients({{"aten::sinc f32[3]=0,0.0001,1", "f32[3]=0,-0.0003289868,-1"}});
}

TEST_CASE("An op follows the default dtype that it is marked with") {
  const std::vector<Expectation> table = {
      {"aten::ones [1]", "f64[1]=1"},
      {"aten::full [1] 0.1", "f64[1]=0.1"},
      {"aten::full [1] 2", "i64[1]=2"},
      {"aten::arange 0.0 1.0 0.5", "f64[2]=0,0.5"},
      {"aten::tensor [0.1]", "f64[1]=0.1"},
      {"aten::div i64[1]=1 4", "f64[1]=0.25"},
      {"aten::exp i32[1]", "f64[1]=1"},
      {"aten::mul i64[1]=2 0.25", "f64[1]=0.5"},
      {"aten::mul f32[1]=2 0.25", "f32[1]=0.5"},
      {"aten::where bool[2] 0.5 2.0", "f64[2]=2,0.5"},
      {"aten::logsumexp i64[1] [0]", "f64[]=0"},
  };
  for (const auto& [text, result] : table) {
    INFO(text);
    const Call call(text);
    set_default_dtype(*call.graph, DType::f64);
    set_default_dtype(*call.graph, DType::f16);  // A mark is not replaced.
    check_same(run(*parse_graph(to_string(*call.graph)), call.arguments)[0], read_datum(result));
  }
  CHECK_THROWS_WITH(
      run(*parse_graph("graph(%x):\n  %y = aten::exp[default_dtype=\"Long\"](%x)\n  return (%y)"),
          {vector_of({1})}),
      mentions(":2:") && mentions("needs a default_dtype"));
}

TEST_CASE("Norms and deviations of 0 have tangents of 0") {
  for (const char* text :
       {"aten::linalg_vector_norm f64[3]=0,0,0", "aten::linalg_vector_norm f64[3]=0,0,0 3",
        "aten::linalg_vector_norm f64[3]=0,0,0 0.5", "aten::std f64[3]=0.1,0.1,0.1 True"}) {
    INFO(text);
    const Call call(text);
    const Formula formula = [&](Builder& builder, Exprs arguments) {
      for (size_t i = 1; i < call.arguments.size(); ++i)
        arguments.push_back(to_expr(builder, call.arguments[i]));
      return emit(builder, resolve(call.node(), call.arguments), arguments);
    };
    check_close(values_of(run(forward_of(formula), {call.arguments[0], vector_of({1, 2, 4})})[0]), {0});
  }
}

TEST_CASE("A NaN that is masked out reaches no gradient, and cdist's ties each get a whole one") {
  check_gradients({
      {"aten::grid_sampler f32[1,1,2,2]=nan,1,2,3 f32[1,1,1,2]=1,1 0 0 False",
       "f32[1,1,2,2]=0,0,0,0.25 f32[1,1,1,2]=-1.5,-1.5"},
      {"aten::embedding_bag f32[2,1]=nan,3 i64[2] i64[1] False 0 False f32[2]=1,2 False 0 ->4",
       "f32[2,1]=0,2 f32[2]=0,3"},
      {"aten::cdist f32[1,2]=1,-1 f32[1,2]=0,0 inf", "f32[1,2]=1,-1 f32[1,2]=-1,1"},
  });
}

TEST_CASE("Gradients at kinks and extremes are PyTorch's") {
  check_gradients({
      {"aten::clamp f32[4]=-1,0,1,nan 0 1", "f32[4]=0,1,1,0"},
      {"aten::clamp f32[4]=0,1,5,0 f32[4]=1,1,1,3 f32[4]=2,2,2,2",
       "f32[4]=0,1,0,0 f32[4]=1,0,0,0 f32[4]=0,0,1,1"},
      {"aten::hardtanh f32[3]=-1,0,1 -1 1", "f32[3]=0,1,0"},
      {"aten::threshold f32[2]=1,2 1 5", "f32[2]=0,1"},
      {"aten::hardswish f32[3]=-3,0,3", "f32[3]=0,0.5,1"},
      {"aten::leaky_relu f32[2]=0,1 0.5", "f32[2]=0.5,1"},
      {"aten::softplus f32[3]=-200,0,200 1 20", "f32[3]=0,0.5,1"},
      {"aten::elu f32[3]=-200,0,200", "f32[3]=0,1,1"},
      {"aten::log_sigmoid f32[3]=-200,0,200", "f32[3]=1,0.5,0"},
      {"aten::logit f32[3]=0,0.5,1", "f32[3]=inf,4,inf"},
      {"aten::pow f32[2]=0,2 0", "f32[2]=0,0"},
      {"aten::pow f32[2]=0,2 -2", "f32[2]=-inf,-0.25"},
      {"aten::div f32[2]=1,2 f32[2]=0,3 'floor'", "f32[2]=0,0 f32[2]=0,0"},
      {"aten::remainder f32[2]=-7,7 f32[2]=2,2", "f32[2]=1,1 f32[2]=4,-3"},
      {"aten::max f32[3]=3,3,1 0 ->2", "f32[3]=1,0,0"},
      {"aten::max f32[3]=3,3,1", "f32[3]=0.5,0.5,0"},
      {"aten::std f32[2]=1,1 True", "f32[2]=0,0"},
      {"aten::linalg_vector_norm f32[2]=0,0 2", "f32[2]=0,0"},
      {"aten::linalg_vector_norm f32[2]=0,4 0.5", "f32[2]=0,1"},
      {"aten::logsumexp f32[3]=100,100,-inf [0]", "f32[3]=0.5000007,0.5000007,0"},
  });
}

}  // namespace
}  // namespace braze::detail::test
