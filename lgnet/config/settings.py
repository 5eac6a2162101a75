"""Every setting, with its type, range and meaning. The defaults are the `fast` preset."""

from dataclasses import dataclass
from typing import Literal

from lgnet.config.validation import other_default, setting

Format = Literal[
    "auto", "demo", "pa100k", "rap", "rap2", "peta", "market", "upar", "paddleclas", "json", "cvat", "table"
]
Preset = Literal["fast", "accurate", "paper", "demo"]
Pooling = Literal["guided", "attention", "average", "both"]  # modules of lgnet.modeling.poolings
Loss = Literal["own", "parts", "sum"]  # modules of lgnet_trainer.losses

# The ones to show a newcomer first.
ESSENTIAL = (
    "preset",
    "seed",
    "dataset.root",
    "dataset.attributes",
    "dataset.val_share",
    "dataset.test_share",
    "grounding.enabled",
    "grounding.places",
    "stage1.weights",
    "stage1.epochs",
    "stage2.backbone",
    "stage2.weights",
    "stage2.epochs",
    "stage2.f1_weight",
    "student.enabled",
    "student.unlabelled",
)


@dataclass(frozen=True)
class Dataset:
    root: str = setting("", "Folder with the annotations and images. Default: data/raw/NAME.")
    format: Format = setting("auto", "auto goes by the dataset's name, then by the files in the root.")
    file: str = setting("", "The annotation file within the root, if it has another name than usual.")
    attributes: tuple[str, ...] = setting((), "Names or * patterns. Default: the published set, or all.")
    partition: int = setting(1, "Which published partition to use.", 1, 5)
    split: Literal["given", "person", "random"] = setting(
        "given", "person and random discard the given splits; person insists on known people."
    )
    val_share: float = setting(0.1, "Size of a validation split that has to be made.", 0.001, 0.4)
    test_share: float = setting(0.3, "Size of a test split that has to be made.", 0, 0.5)
    split_seed: int = setting(0, "Seed of the splits that have to be made.", 0, 2**31)
    near_duplicates: Literal["together", "ignore"] = setting(
        "together", "Whether made splits keep images that look almost the same on one side."
    )
    mirror: tuple[tuple[str, str], ...] = setting((), "Pairs of attributes that a mirror image swaps.")
    exclusive: tuple[tuple[str, ...], ...] = setting((), "Groups of which exactly one attribute holds.")
    drop_bad: bool = setting(False, "Leave out bad rows, and list them in dropped.txt.")
    coding: tuple[str, ...] = setting((), "Tables: what other values mean, as in [1=no, 2=yes, 0=unknown].")
    categorical: tuple[str, ...] = setting((), "Tables: columns to read as categories whatever they hold.")
    multiple: tuple[str, ...] = setting((), "Tables: columns in which a cell may list several choices.")
    ignore: tuple[str, ...] = setting((), "Tables: columns that are not attributes.")
    image_column: str = setting("", "Tables: the column with file names, if it has an unusual name.")
    person_column: str = setting("", "Tables: the column that names people, if it has an unusual name.")
    sheet: str = setting("", "Tables: the worksheet, if several could be meant.")
    encoding: str = setting("", "Tables: the text encoding, if it is not Unicode.")
    names: tuple[str, ...] = setting((), "Files without a header: the name of each label column.")
    classes: tuple[str, ...] = setting((), "Labelling tools: the labels of the boxes that are people.")
    join: tuple["Dataset", ...] = setting((), "Folders within the root, each a dataset, to use as one.")


@dataclass(frozen=True)
class Proposals:
    source: Literal["edgeboxes", "grid"] = setting("edgeboxes", "grid gives every image the same boxes.")
    count: int = setting(100, "The most proposals an image keeps.", 1, 1000)
    nms: float = setting(0.75, "No two proposals overlap by a higher IoU.", 0.05, 0.99)
    size: tuple[int, int] = setting((96, 48), "Height and width at which EdgeBoxes works.", 32, 512)
    min_area: float = setting(0.03, "The smallest proposal, as a share of the image.", 0.005, 0.5)
    step: float = setting(0.6, "IoU of neighbouring search windows. Higher is much slower.", 0.3, 0.85)
    forest: str = setting("", "OpenCV's structured forest file. Default: colour gradients.")


@dataclass(frozen=True)
class Grounding:
    enabled: bool = setting(True, "Learn from SigLIP 2 where hats, bags and other parts are.")
    weights: str = setting(
        "", "Its model.safetensors, or a grounded model such as starter. Default: download."
    )
    crops: int = setting(1500, "The most training crops that get part maps.", 16, 50_000)
    places: tuple[tuple[str, str], ...] = setting((), "Where attributes lie, as in [[lanyard, neck]].")


@dataclass(frozen=True)
class Cams:
    threshold: float = setting(0.5, "Cells above this share of the map's peak are active.", 0, 0.99)
    region: Literal["peak", "all", "profile"] = setting(
        "peak", "Box the peak's connected region, all active cells, or quickly by rows and columns."
    )
    subcell: bool = setting(True, "Put box edges where the interpolated map crosses the threshold.")


@dataclass(frozen=True)
class Affinity:
    measure: Literal["iou", "overlap", "uniform"] = setting(
        "iou", "How a proposal is weighed. uniform is the paper's 'without localization'."
    )
    power: Literal[1, 2, 4, 8] = setting(
        4, "The measure is raised to this power, which favours the closest fits."
    )


@dataclass(frozen=True)
class Branch:
    """The network of one branch. Model files store this part of a stage's settings."""

    backbone: str = setting("mobilenetv3_large_100.ra_in1k", "A timm CNN, ViT or Swin; bninception.")
    size: tuple[int, int] = setting((192, 96), "Height and width of the network's input.", 32, 1024)
    margin: int = setting(0, "Resize to this many more pixels on each side, then crop.", 0, 128)
    stride: Literal[16, 32] = setting(32, "Input pixels per cell of the last feature map.")
    dilation: Literal[1, 2, "mixed"] = setting(1, "Dilation where the stride was removed.")
    dropout: float = setting(0.2, "Dropout before the linear layer.", 0, 0.9)


@dataclass(frozen=True)
class LocalBranch(Branch):
    # It sees more pixels than the global branch, so that it has something to add.
    size: tuple[int, int] = other_default(Branch, "size", (256, 128))
    head: Literal["dense", "roi"] = setting("dense", "Run the last block once, or on each proposal.")
    roi_size: int = setting(3, "Side of the grid that the roi head pools a proposal to.", 1, 14)
    pooling: Pooling = setting(
        "both", "guided is the paper's; attention learns to refine it; average ignores the proposals."
    )


@dataclass(frozen=True)
class Training:
    weights: str = setting(
        "imagenet", "The start: imagenet, random, or a file with backbone weights or a model."
    )
    train_on: Literal["train", "train+val"] = setting(
        "train", "train+val leaves nothing to choose by, so it keeps the last epoch and plain thresholds."
    )
    epochs: int = setting(0, "0 derives the number from `effort` and the dataset's size.", 0, 1000)
    effort: float = setting(20, "Epochs for 1,000 training images. Larger sets take fewer.", 0.1, 1000)
    batch: int = setting(16, "Images per step, over all processes.", 2, 4096)
    optimiser: Literal["adamw", "sgd"] = setting("adamw", "sgd has momentum 0.9.")
    lr: float = setting(1e-3, "The backbone's highest learning rate.", 1e-8, 10)
    head_lr: float = setting(10, "The linear layers' learning rate, as a multiple of lr.", 0.01, 100)
    weight_decay: float = setting(0.05, "Weight decay of the weight matrices.", 0, 1)
    schedule: Literal["cosine", "step"] = setting(
        "cosine", "Warm-up and cosine, or a tenth after 40% and 80% of the steps."
    )
    ema: float = setting(0, "Keep a moving average of the weights over this share of the run.", 0, 1)
    freeze: Literal[0, 2, 4, 8, 16] = setting(4, "Pretrained layers up to this stride do not train.")
    shift: float = setting(8, "The largest random shift, in input pixels.", 0, 128)
    zoom: float = setting(0.1, "The largest random change of scale.", 0, 0.5)
    lighting: float = setting(0.2, "The largest random change of brightness.", 0, 0.9)
    erase: float = setting(0.5, "Share of images with a random rectangle erased.", 0, 1)
    loss: Loss = setting("parts", "Train on the pooled logit, on each part's, or on global + local.")
    thresholds: Literal["fitted", "plain"] = setting(
        "fitted", "fitted calibrates on validation data; plain cuts the raw sigmoid at 0.5."
    )
    f1_weight: float = setting(2, "Fitted thresholds maximise mA + this x F1.", 0.01, 1000)

    @property
    def residual(self) -> bool:
        """Whether the branch learns only what to add to stage 1's logits."""
        return self.loss == "sum"


@dataclass(frozen=True)
class Stage1(Training, Branch):
    freeze: Literal[0, 2, 4, 8, 16] = other_default(Training, "freeze", 2)
    erase: float = other_default(Training, "erase", 0)


@dataclass(frozen=True)
class Stage2(Training, LocalBranch):
    weights: str = setting(
        "auto", "As stage1.weights, or stage1. auto is stage1 if that is grounded and alike, else imagenet."
    )
    effort: float = other_default(Training, "effort", 11)
    shift: float = other_default(Training, "shift", 10)


@dataclass(frozen=True)
class Student(Stage1):
    enabled: bool = setting(True, "Distil the final model into one small network, for deployment.")
    unlabelled: str = setting("", "A folder of further crops, which the final model labels for the student.")
    crops: int = setting(10_000, "The most crops for which the teacher's part maps are stored.", 16, 200_000)
    backbone: str = other_default(Branch, "backbone", "mobilenetv4_conv_small.e2400_r224_in1k")
    effort: float = other_default(Training, "effort", 30)
    batch: int = other_default(Training, "batch", 32)
    freeze: Literal[0, 2, 4, 8, 16] = other_default(Training, "freeze", 2)


@dataclass(frozen=True)
class Evaluate:
    resamples: int = setting(1000, "Bootstrap resamples behind each interval.", 20, 100_000)
    errors: int = setting(4, "Images of each kind of error per attribute in the report.", 1, 20)


@dataclass(frozen=True)
class Settings:
    preset: Preset = setting("fast", "The values that all other settings start from.")
    seed: int = setting(0, "Seed of the training stages.", 0, 2**31)
    dataset: Dataset = Dataset()
    proposals: Proposals = Proposals()
    grounding: Grounding = Grounding()
    stage1: Stage1 = Stage1()
    cams: Cams = Cams()
    affinity: Affinity = Affinity()
    stage2: Stage2 = Stage2()
    student: Student = Student()
    evaluate: Evaluate = Evaluate()
