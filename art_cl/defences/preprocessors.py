"""ART's preprocessors for `--defence`. All act on the training samples; in prediction they keep ART's default."""

from art.defences import preprocessor as art
from art.defences.preprocessor.preprocessor import Preprocessor

from art_cl.defences.kinds import InputSpec
from art_cl.errors import check_number


def feature_squeezing(bit_depth: int = 2) -> Preprocessor:
    """Rounds each feature to a few levels."""
    return art.FeatureSqueezing((0.0, 1.0), bit_depth, apply_fit=True)


def spatial_smoothing(input_spec: InputSpec, window_size: int = 3) -> Preprocessor:
    """A median filter."""
    input_spec.require_images()
    return art.SpatialSmoothing(window_size, channels_first=True, clip_values=(0, 1), apply_fit=True)


def jpeg_compression(input_spec: InputSpec, quality: int = 50) -> Preprocessor:
    """Saves and reloads each image as a JPEG."""
    input_spec.require_images()
    return art.JpegCompression((0, 1), quality, channels_first=True)


def gaussian_augmentation(sigma: float = 0.1, augmentation: bool = True, ratio: float = 1.0) -> Preprocessor:
    """Adds noisy copies of the samples, or noise to them."""
    check_number("sigma", sigma)
    check_number("ratio", ratio, most=10)
    return art.GaussianAugmentation(sigma, augmentation, ratio, clip_values=(0, 1))


def label_smoothing(input_spec: InputSpec, max_value: float = 0.9) -> Preprocessor:
    """Spreads some of each label over the other classes."""
    check_number("max_value, less the share of one class,", max_value - 1 / input_spec.nb_classes)
    return art.LabelSmoothing(max_value)


def mixup(input_spec: InputSpec, alpha: float = 1.0, num_mix: int = 2) -> Preprocessor:
    """Trains on mixtures of samples and of their labels."""
    # The torch version has an exact gradient, which the attack can follow to both samples of a mix.
    return art.MixupPyTorch(input_spec.nb_classes, alpha, num_mix)


def cutout(input_spec: InputSpec, length: int = 4) -> Preprocessor:
    """Blanks a random square of each image."""
    input_spec.require_images()
    return art.Cutout(length, channels_first=True)
