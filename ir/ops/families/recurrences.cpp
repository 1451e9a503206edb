// Recurrent cells, and the layers that run them over a sequence. Each step is written out.

#include "ir/ops/support.h"

namespace braze::detail {
namespace {

enum class Cell : uint8_t { tanh, relu, gru, lstm };

constexpr int64_t gates_of(Cell cell) { return cell == Cell::lstm ? 4 : cell == Cell::gru ? 3 : 1; }

struct Weights {
  Expr input, hidden, input_bias, hidden_bias;
  Expr projection;  ///< Of an LSTM's output, if it has one.
};

/// The output, and for an LSTM its cell too.
using State = std::vector<Expr>;

Expr weighted(Expr x, Expr weight, Expr bias) {
  require_rank(weight, 2, "a weight");
  return call("aten::linear", x, weight, bias);
}

/// `from_input` has been through the input's weights already.
State step(Cell cell, Expr from_input, const State& state, const Weights& weights) {
  if (state.size() != (cell == Cell::lstm ? 2 : 1)) fail("cannot start from {} states", state.size());
  const Expr from_state = weighted(state[0], weights.hidden, weights.hidden_bias);
  const int64_t width = state.back().size(-1);
  if (from_input.sizes() != from_state.sizes() || from_input.size(-1) != gates_of(cell) * width ||
      from_input.numel() != gates_of(cell) * state.back().numel())
    fail("cannot update a state {} from gates {} and {}", state.back(), from_input, from_state);
  const auto gate = [&](Expr all, int64_t i) { return slice(all, -1, i * width, (i + 1) * width); };
  const auto both = [&](int64_t i) { return gate(from_input, i) + gate(from_state, i); };
  switch (cell) {
    case Cell::tanh: return {tanh(both(0))};
    case Cell::relu: return {relu(both(0))};
    case Cell::gru: {
      const Expr candidate = tanh(gate(from_input, 2) + sigmoid(both(0)) * gate(from_state, 2));
      return {(state[0] - candidate) * sigmoid(both(1)) + candidate};
    }
    case Cell::lstm: break;
  }
  const Expr memory = sigmoid(both(1)) * state[1] + sigmoid(both(0)) * tanh(both(2));
  const Expr output = sigmoid(both(3)) * tanh(memory);
  return {weights.projection ? weighted(output, weights.projection, {}) : output, memory};
}

State state_of(const Args& args) { return args[1].is_tensor() ? State{args[1]} : args.get<State>(1); }

template <Cell cell>
Results one_step(const Args& args) {
  const Weights weights{args[2], args[3], args[4], args[5]};
  return step(cell, weighted(args[0], weights.input, weights.input_bias), state_of(args), weights);
}

/// The outputs at each time, stacked. Leaves the last state in `state`.
Expr run_layer(Cell cell, Expr sequence, State& state, const Weights& weights, bool backwards) {
  const Expr from_inputs = weighted(sequence, weights.input, weights.input_bias);
  const int64_t length = sequence.size(0);
  std::vector<Expr> outputs(length);
  for (int64_t i = 0; i < length; ++i) {
    const int64_t time = backwards ? length - 1 - i : i;
    state = step(cell, select(from_inputs, 0, time), state, weights);
    outputs[time] = unsqueeze(state[0], 0);
  }
  return cat(outputs, 0);
}

/// The weights of each layer and direction, from PyTorch's flat list.
std::vector<Weights> split_weights(Cell cell, const std::vector<Expr>& all, int64_t count, bool has_biases) {
  const int64_t each = std::ssize(all) / count, plain = has_biases ? 4 : 2;
  if (each * count != std::ssize(all) || (each != plain && (each != plain + 1 || cell != Cell::lstm)))
    fail("needs {} parameters, but got {}", count * plain, all.size());
  std::vector<Weights> weights;
  for (auto own = all.begin(); own != all.end(); own += each)
    weights.push_back({own[0], own[1], has_biases ? own[2] : Expr(), has_biases ? own[3] : Expr(),
                       each > plain ? own[plain] : Expr()});
  return weights;
}

template <Cell cell>
Results all_steps(const Args& args) {
  require_rank(args[0], 3, "the input");
  const auto batch_first = args.find<bool>("batch_first");
  Expr sequence = batch_first ? transpose(args[0], 0, 1) : args[0];
  const int64_t layers = args.find<int64_t>("num_layers"),
                directions = args.find<bool>("bidirectional") ? 2 : 1;
  if (sequence.size(0) == 0 || layers < 1) fail("needs at least one step and one layer");
  const State first = state_of(args);
  for (const Expr part : first)
    if (part.rank() != 3 || part.size(0) % directions != 0 || part.size(0) / directions != layers)
      fail("needs a state for each layer and direction, but got {}", part);
  const std::vector<Weights> weights =
      split_weights(cell, args.get<std::vector<Expr>>(2), layers * directions, args.find<bool>("has_biases"));

  std::vector<std::vector<Expr>> last(first.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) sequence = call("aten::dropout", sequence, args[5], args[6]);
    std::vector<Expr> outputs;
    for (int64_t i = layer * directions; i < (layer + 1) * directions; ++i) {
      State state;
      for (const Expr part : first) state.push_back(select(part, 0, i));
      outputs.push_back(run_layer(cell, sequence, state, weights[i], i % directions == 1));
      for (size_t part = 0; part < state.size(); ++part) last[part].push_back(unsqueeze(state[part], 0));
    }
    sequence = cat(outputs, 2);
  }
  std::vector<Expr> results = {batch_first ? transpose(sequence, 0, 1) : sequence};
  for (const std::vector<Expr>& parts : last) results.push_back(cat(parts, 0));
  return results;
}

template <Cell cell>
void add_cell(Registry& table, std::string_view name) {
  const bool has_two_states = cell == Cell::lstm;
  const std::string_view state = has_two_states ? "Tensor[] hx" : "Tensor hx";
  table.op(fmt::format("aten::{}_cell(Tensor input, {}, Tensor w_ih, Tensor w_hh, Tensor? b_ih=None, "
                       "Tensor? b_hh=None){}",
                       name, state, has_two_states ? " -> (Tensor, Tensor)" : ""),
           one_step<cell>);
  table.random(
      fmt::format("aten::{}(Tensor input, {}, Tensor[] params, bool has_biases, int num_layers, "
                  "float dropout, bool train, bool bidirectional, bool batch_first) -> (Tensor, Tensor{})",
                  name, state, has_two_states ? ", Tensor" : ""),
      all_steps<cell>, Effect::fresh);
}

}  // namespace

void add_recurrences(Registry& table) {
  add_cell<Cell::tanh>(table, "rnn_tanh");
  add_cell<Cell::relu>(table, "rnn_relu");
  add_cell<Cell::gru>(table, "gru");
  add_cell<Cell::lstm>(table, "lstm");
}

}  // namespace braze::detail
