#include "fuser/passes/known_types.h"
#include "ir/ops/alias_analysis.h"
#include "tests/passes/pass_case.h"

namespace braze::detail::test {

TEST_CASE("a change is blamed only on the inputs that can lead to it") {
  const auto graph = graph_of(
      "%viewed : Tensor, %read : Tensor, %first : Tensor, %later : Tensor, "
      "%shown : Tensor, %kept : Tensor, %grown : int[], %copied : int[]",
      R"(
    %row = aten::select(%viewed, %0, %0)
    %sum = aten::add_(%row, %read, %1)
    %again = aten::relu_(%sum)
    %last = prim::Loop(%2, %yes, %first)
      block0(%i : int, %carried : Tensor):
        %w = aten::relu_(%carried)
        -> (%yes, %later)
    = my::show(%shown)
    = aten::extend(%grown, %copied)
    return (%shown, %kept))");
  const AliasAnalysis aliases(*graph);
  const auto changed = [&](Kind kind) {
    std::string names;
    for (const SsaValue* input : graph->inputs())
      if (aliases.may_change(kind, input)) names += " " + input->name;
    return names;
  };
  CHECK(changed(Kind::tensor) == " viewed first later");
  CHECK(changed(Kind::list) == " grown");
  CHECK(aliases.may_be_written(graph->input(1)));  // The caller may pass one tensor twice.
}

TEST_CASE("types are not inferred through a subgraph, whatever the name of its node") {
  const auto graph = graph_of("%x : Float(4)", R"(
    %before = aten::neg(%x)
    %y : Tensor = prim::unchecked_cast_0(%x)
    return (%before, %y)
  with prim::unchecked_cast_0 = graph(%inner : Tensor):
    %flags = aten::isnan(%inner)
    return (%flags))");
  const AliasAnalysis aliases(*graph);
  KnownTypes types(*graph, aliases);
  CHECK(types.find({graph->outputs()[0], aspect::sizes}));
  CHECK_FALSE(types.find({graph->outputs()[1], aspect::dtype}));
}

}  // namespace braze::detail::test
