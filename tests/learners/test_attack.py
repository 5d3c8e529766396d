import torch

from fairexp.learners.network.attack import Attack
from fairexp.learners.network.backbones.base import BackboneContext
from fairexp.learners.network.backbones.tabular import Linear
from fairexp.learners.network.backbones.vision import TorchvisionBackbone


def test_on_a_linear_model_the_attack_finds_the_exact_worst_case_and_moves_only_numbers():
    torch.manual_seed(0)
    model, inputs, labels = Linear(BackboneContext("table", 4)), torch.rand(50, 4), torch.randint(2, (50,))
    attack = Attack(0.1, (True, False, True, False))
    worst = model(inputs) + (1 - 2 * labels) * 0.1 * model.head.weight[0, [0, 2]].abs().sum()
    torch.testing.assert_close(attack.worst_logits(model, inputs, labels), worst)
    moved = attack.training_inputs(model, inputs, labels)
    torch.testing.assert_close(model(moved), worst)
    assert torch.equal(moved[:, [1, 3]], inputs[:, [1, 3]])


def test_pictures_stay_pictures_and_the_network_stays_as_it_was():
    torch.manual_seed(0)
    network = TorchvisionBackbone(BackboneContext("image", 16), "resnet18", frozen="early").train()
    pictures, labels = 255 * torch.randint(2, (4, 3, 16, 16), dtype=torch.uint8), torch.tensor([0, 1, 0, 1])
    before = {name: value.clone() for name, value in network.state_dict().items()}
    modes = [layer.training for layer in network.modules()]
    moved = Attack(4 / 255).training_inputs(network, pictures, labels)
    assert (moved - pictures).abs().max() == 4 and moved.min() >= 0 and moved.max() <= 255
    assert [layer.training for layer in network.modules()] == modes and network.head.weight.grad is None
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0, check_stride=False)
    assert ((network.eval()(moved) - network(pictures)) * (1 - 2 * labels) > 0).all()
