"""The schema of a plan and of the robot that executes it. docs/robots.md describes every field."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from funscene.scene.graph import Direction, Quaternion, Vector

Action = Literal["open", "close", "on", "off", "up", "down", "use"]
Skill = Literal["navigate", "grasp", "probe", "pull", "push", "press", "rotate", "plug", "release"]
CAPTURE_FRAME = "capture"  # the name of the capture's world coordinate frame
MAX_GOALS = 20  # per plan
MAX_ATTEMPTS = 5  # candidate elements per goal, including its fallbacks
HIGH_CONFIDENCE_THRESHOLD = 0.9  # an edge below it is a candidate for verification by the robot


class Robot(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    """A robot's workspace limits. The defaults describe a mobile base with an arm on a lift."""

    reach_m: Annotated[float, Field(gt=0, le=10)] = 0.95
    radius_m: Annotated[float, Field(ge=0, le=5)] = 0.22
    highest_m: Annotated[float, Field(gt=0)] = 2.1  # the maximum gripper height above the floor
    shoulder: Vector | None = None  # the position of a fixed-base arm, in the capture's frame


class Arc(BaseModel):
    """A right-handed rotation by `angle_rad` about the line through `origin` along `axis`."""

    axis: Direction
    origin: Vector
    angle_rad: float


class PlanStep(BaseModel):
    """One skill invocation. Positions are in metres, in the plan's frame."""

    skill: Skill
    node: str  # the element's id
    position: Vector  # the initial contact point; for `navigate`, the base position
    orientation: Quaternion  # xyzw. A gripper points along z and closes along y; a base faces x
    direction: Direction  # the initial direction of travel
    travel_m: float | None = None
    arc: Arc | None = None
    options: list[Direction] | None = None  # for `probe`: candidate directions, likeliest first
    stand: Vector | None = None  # the base position
    goal: int = 0  # an index into `Plan.goals`
    note: str = ""


class Goal(BaseModel):
    """One action on one element. A task has one or more goals."""

    action: Action
    element: str
    object: str | None = None
    relation: str = ""  # by default, the relation of the edge from `element` to `object`
    confidence: float = 1.0  # the probability that `element` operates `object`
    fallbacks: list[str] = []  # elements to try in order, if `element` has no effect on `object`
    explores: bool = False  # the element is operated only to observe its effect, then restored


class Plan(BaseModel):
    """The goals of a task, and the steps that achieve them."""

    task: str
    frame: str = CAPTURE_FRAME
    text: str  # a description of the steps, or the reason why there are none
    goals: list[Goal] = []
    steps: list[PlanStep] = []  # empty if the task is infeasible
