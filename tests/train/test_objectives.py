"""Each objective's update, on a model and a batch small enough to work out."""

from copy import deepcopy
from math import e, exp, log

import numpy as np
import pytest
import torch
from small_runs import EACH_STAGE, losses, settings_for, trainer_for
from torch import nn
from torch.nn.functional import cross_entropy

from tdlib.train.batches import Batch
from tdlib.train.objectives.adversarial import Cdan, Dann, reverse_gradient
from tdlib.train.objectives.coral import Coral, moment_gap
from tdlib.train.objectives.erm import Erm
from tdlib.train.objectives.fish import Fish
from tdlib.train.objectives.group_dro import GroupDro
from tdlib.train.objectives.irm import Irm, squared_slope


class Identity(nn.Module):
    """Two linear layers that start as the identity, so the inputs are the features and the logits."""

    def __init__(self):
        super().__init__()
        self.featurizer, self.head = nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False)
        for weight in self.parameters():
            nn.init.eye_(weight)

    def features(self, inputs):
        return self.featurizer(inputs)

    def forward(self, inputs):
        return self.head(self.features(inputs))


def build(kind, method, warmup=0, **own):
    torch.manual_seed(0)
    return kind(Identity(), settings_for(method, **own), 3, warmup).double()


def batch_of(inputs, labels, domains):
    parts = torch.tensor(domains).unique_consecutive(return_counts=True)[1].tolist()
    return Batch(torch.tensor(inputs).double(), torch.eye(2).double()[labels], torch.tensor(domains), parts)


def gradients(loss, module):
    found = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True)
    return torch.cat([each.flatten() for each in found]).numpy()


BATCH = batch_of([[1, 0], [-1, 0], [0, 2], [0, -2]], [0, 0, 1, 1], [2, 2, 0, 0])
RISKS = [(log(1 + exp(-z)) + log(1 + exp(z))) / 2 for z in (1, 2)]


def test_erm_takes_the_cross_entropy_of_soft_targets():
    batch = Batch(torch.tensor([[log(3), 0]]).double(), torch.tensor([[0.6, 0.4]]).double(), None, [1])
    assert build(Erm, "erm").loss(batch, 1).item() == pytest.approx(-0.6 * log(0.75) - 0.4 * log(0.25))


def test_reverse_gradient_keeps_the_values_and_negates_the_gradient():
    features = torch.tensor([0.1, -7.0], requires_grad=True)
    opposed = reverse_gradient(features)
    opposed.backward(torch.tensor([2.0, 3.0]))
    assert opposed.equal(features) and features.grad.tolist() == [-2, -3]


@pytest.mark.parametrize(("kind", "method"), [(Dann, "dann"), (Cdan, "cdan")])
def test_the_model_descends_the_papers_loss_and_the_adversary_ascends_it(kind, method):
    objective = build(kind, method, penalty=0.3)
    batch = BATCH._replace(targets=torch.eye(2).double()[[0, 1, 1, 0]])
    features = objective.model.features(batch.images)
    shown = features + objective.adversary["labels"].weight[[0, 1, 1, 0]] if kind is Cdan else features
    domain_loss = cross_entropy(objective.adversary["discriminator"](shown), batch.domains)
    papers = cross_entropy(objective.model.head(features), batch.targets) - 0.3 * domain_loss
    ours = objective.loss(batch, 1)
    assert np.allclose(gradients(ours, objective.model), gradients(papers, objective.model), atol=1e-12)
    assert np.allclose(
        gradients(ours, objective.adversary), -gradients(papers, objective.adversary), atol=1e-12
    )


@pytest.mark.parametrize("method", ["dann", "cdan"])
def test_the_adversarial_methods_move_three_groups_at_three_rates(method):
    trainer = trainer_for(method, optimizer="sgd", lr=0.01, discriminator_lr=0.5)
    objective = trainer.objective
    before = {weight: weight.detach().clone() for weight in objective.parameters()}
    losses(trainer, 1)
    rates = {objective.model.featurizer: 0.01, objective.model.head: 0.1, objective.adversary: 0.5}
    for part, rate in rates.items():
        for weight in part.parameters():
            assert torch.allclose(weight, before[weight] - rate * weight.grad, atol=1e-7)
    layers = [
        tuple(layer.weight.shape) for layer in objective.adversary["discriminator"] if layer.state_dict()
    ]
    assert layers == [(1024, 128), (1024,), (1024, 1024), (1024,), (3, 1024)]


def test_coral_adds_the_gap_between_covariances():
    # The covariances are diag(2, 0) and diag(0, 8), and d is 2.
    objective, gap = build(Coral, "coral", penalty=0.5), (2**2 + 8**2) / 2**2
    loss = objective.loss(BATCH, 1)
    assert loss.item() == pytest.approx(np.mean(RISKS) + 0.5 * gap)
    # With the featurizer diag(a, b) the gap is (4a⁴ + 64b⁴) / 4, whose slopes at 1 are 4 and 64.
    penalty = loss - Erm.loss(objective, BATCH, 1)
    assert gradients(penalty, objective.model.featurizer) == pytest.approx([2, 0, 0, 32])


def test_coral_averages_over_pairs_and_counts_the_means_too():
    domains = [np.random.default_rng(n).normal(10 * n, n, (3 + n, 4)) for n in (1, 2, 3)]
    expected = sum(
        np.mean([np.linalg.norm(gap) ** 2 / gap.size for gap in (a - b, a - c, b - c)])
        for a, b, c in ([np.cov(each.T) for each in domains], [each.mean(axis=0) for each in domains])
    )
    assert moment_gap([torch.tensor(each) for each in domains]).item() == pytest.approx(expected)


def test_irms_slope_is_the_derivative_by_a_scale_on_the_logits():
    logits, labels = torch.tensor(np.random.default_rng(0).normal(size=(7, 3))), torch.arange(7) % 3
    scale = torch.tensor(1.0, dtype=torch.float64, requires_grad=True)
    one, other = (
        torch.autograd.grad(cross_entropy(scale * logits[n::2], labels[n::2]), scale)[0] for n in (0, 1)
    )
    assert squared_slope(logits, torch.eye(3)[labels]).item() == pytest.approx((one * other).item())


def test_irm_adds_its_penalty_only_after_the_warm_up():
    # A margin z has the loss log(1 + exp(−wz)), whose slope at w = 1 is −z / (1 + exp(z)).
    def by_hand(w):
        products = [-(z * z) / (1 + exp(z)) / (1 + exp(-z)) for z in (w, 2 * w)]
        return np.mean([log(1 + exp(-w * z)) for z in (1, -1, 2, -2)]) + 10 * np.mean(products)

    objective = build(Irm, "irm", warmup=5, penalty=10)
    assert objective.loss(BATCH, 5).item() == pytest.approx(np.mean(RISKS))
    assert objective.loss(BATCH, 6).item() == pytest.approx(by_hand(1))
    along_the_identity = gradients(objective.loss(BATCH, 6), objective.model.head)[[0, 3]].sum()
    assert along_the_identity == pytest.approx((by_hand(1 + 1e-6) - by_hand(1 - 1e-6)) / 2e-6)


def test_group_dro_raises_the_weights_of_the_batchs_domains_exponentially():
    objective, weights = build(GroupDro, "group_dro", group_lr=0.5), np.ones(3)
    for step in (1, 2):
        weights *= np.exp(0.5 * np.array([RISKS[1], 0, RISKS[0]]))
        weights /= weights.sum()
        loss = objective.loss(BATCH, step)
        assert loss.item() == pytest.approx(weights[2] * RISKS[0] + weights[0] * RISKS[1])
    # No gradient passes through the weights. A domain's risk has the slope z tanh(z / 2) / 2.
    slopes = [weights[2] * (e - 1) / (e + 1) / 2, weights[0] * np.tanh(1)]
    assert gradients(loss, objective.model.head)[[0, 3]] == pytest.approx(slopes)


@pytest.mark.parametrize(
    ("warmup", "inner", "scored"),
    [
        (0, [2, 1.5, 2.5, 2, 3], [1, 1.5, 1.5, 2, 2]),
        (3, [2, 3, 4, 5, 4.5], [2, 3, 4, 4, 4.5]),
    ],
)
def test_fish_goes_a_part_of_the_way_after_each_inner_loop(warmup, inner, scored):
    objective, seen = build(Fish, "fish", warmup, inner_steps=2, meta_lr=0.5), []
    for step in range(1, 6):
        objective.model.head.weight.data += 1  # In place of the optimiser.
        objective.after_step(step)
        seen.append(
            [model.head.weight[0, 0].item() for model in (objective.model, objective.scored_model(step))]
        )
    assert np.transpose(seen).tolist() == [inner, scored]


def test_fishs_warm_up_is_erm_exactly():
    assert losses(trainer_for("fish", warmup_steps=4), 4) == losses(trainer_for("erm"), 4)


@pytest.mark.parametrize(("method", "name"), EACH_STAGE)
def test_a_loss_depends_on_the_step_only_by_whether_the_warm_up_is_over(method, name):
    """A GPU replays one step's graph for the others."""
    trainer = trainer_for(method, name, steps=400)
    batch, warmup = trainer.collate(trainer.sample(1), 1), trainer.schedule.warmup

    def loss(step):
        torch.manual_seed(0)
        return deepcopy(trainer.objective).loss(batch, step)

    assert loss(warmup + 1) == loss(400) and loss(min(1, warmup)) == loss(warmup)
