from givekws.config import TrainingConfig
from givekws.training.schedule import rate_factor


def test_the_step_schedule_warms_up_and_halves_by_epochs():
    config = TrainingConfig(halve_every=2, warmup_steps=4)
    assert [8 * rate_factor(config, step, steps_per_epoch=3) for step in range(13)] == [2, 4, 6, 8, 8, 8, *[4] * 6, 2]


def test_a_warm_up_may_fill_a_cosine_schedule():
    config = TrainingConfig(schedule="cosine", warmup_steps=4, epochs=2)
    assert [4 * rate_factor(config, step, steps_per_epoch=2) for step in range(4)] == [1, 2, 3, 4]
