"""The elementary functions of complex numbers, with the branch cuts of C and numpy.

The inverse functions follow Kahan, "Branch cuts for complex elementary functions".
"""

from onnxport.ops import arithmetic
from onnxport.ops.complex import Complex
from onnxport.tensor import Tensor, maximum, op, where

_SATURATED = 20  # past it, the hyperbolic tangent of a float64 is 1


def _times_i(z: Complex) -> Complex:
    return Complex(-z.imag, z.real)


def _over_i(z: Complex) -> Complex:
    return Complex(z.imag, -z.real)


def _plus(z: Complex, number: float) -> Complex:
    return Complex(z.real + number, z.imag)


def _polar(size: Tensor, angle: Tensor) -> Complex:
    """An angle of zero gives a real number, even if the size is infinite."""
    return Complex(size * op.Cos(angle), where(angle == 0, angle, size * op.Sin(angle)))


def absolute(z: Complex) -> Tensor:
    return arithmetic.hypot(z.real, z.imag)


def angle(z: Complex) -> Tensor:
    return arithmetic.arctan2(z.imag, z.real)


def equal(z: Complex, w: Complex) -> Tensor:
    return (z.real == w.real) & (z.imag == w.imag)


def sign(z: Complex) -> Complex:
    size = absolute(z)
    return z / where(size == 0, 1, size)


def divide(z: Complex, w: Complex) -> Complex:
    """The divisor is scaled first, so that its square neither overflows nor vanishes."""
    scale = maximum(abs(w.real), abs(w.imag))
    unit = Complex(where(scale == 0, 1, w.real / scale), where(scale == 0, 0, w.imag / scale))
    return z / unit / scale


def reciprocal(z: Complex) -> Complex:
    size = absolute(z)
    return z.conj() / size / size


def exp(z: Complex) -> Complex:
    return _polar(op.Exp(z.real), z.imag)


def expm1(z: Complex) -> Complex:
    half_sine = op.Sin(z.imag / 2)
    return Complex(op.Expm1(z.real) * op.Cos(z.imag) - 2 * half_sine * half_sine, exp(z).imag)


def sigmoid(z: Complex) -> Complex:
    return reciprocal(_plus(exp(-z), 1))


def log(z: Complex) -> Complex:
    return Complex(op.Log(absolute(z)), angle(z))


def log1p(z: Complex) -> Complex:
    plain, near_zero = log(_plus(z, 1)), op.Log1p(z.real * (z.real + 2) + z.imag * z.imag) / 2
    return Complex(where(absolute(z) < 0.5, near_zero, plain.real), plain.imag)


def power(z: Complex, w: Complex) -> Complex:
    general, is_zero = exp(w * log(z)), (z.real == 0) & (z.imag == 0)
    gives_one, gives_zero = (w.real == 0) & (w.imag == 0), is_zero & (w.real > 0)
    real = where(gives_one, 1, where(gives_zero, 0, general.real))
    return Complex(real, where(gives_one | gives_zero, 0, general.imag))


def sqrt(z: Complex) -> Complex:
    larger = op.Sqrt(absolute(z) / 2 + abs(z.real) / 2)
    smaller = where(larger == 0, 0, abs(z.imag) / (2 * larger))
    is_right = z.real >= 0
    return Complex(
        where(is_right, larger, smaller), arithmetic.copysign(where(is_right, smaller, larger), z.imag)
    )


def rsqrt(z: Complex) -> Complex:
    return sqrt(z).conj() / absolute(z)


def cbrt(z: Complex) -> Complex:
    return _polar(absolute(z) ** (1 / 3), angle(z) / 3)


def sinh(z: Complex) -> Complex:
    return Complex(op.Sinh(z.real) * op.Cos(z.imag), op.Cosh(z.real) * op.Sin(z.imag))


def cosh(z: Complex) -> Complex:
    return Complex(op.Cosh(z.real) * op.Cos(z.imag), op.Sinh(z.real) * op.Sin(z.imag))


def tanh(z: Complex) -> Complex:
    x = op.Clip(z.real, -_SATURATED, _SATURATED)
    sine, cosine = op.Sinh(x), op.Cos(z.imag)
    return Complex(sine * op.Cosh(x), op.Sin(z.imag) * cosine) / (sine * sine + cosine * cosine)


def sin(z: Complex) -> Complex:
    return _over_i(sinh(_times_i(z)))


def cos(z: Complex) -> Complex:
    return cosh(_times_i(z))


def tan(z: Complex) -> Complex:
    return _over_i(tanh(_times_i(z)))


def arcsin(z: Complex) -> Complex:
    below, above = sqrt(_plus(-z, 1)), sqrt(_plus(z, 1))
    return Complex(arithmetic.arctan2(z.real, (below * above).real), op.Asinh((below.conj() * above).imag))


def arccos(z: Complex) -> Complex:
    below, above = sqrt(_plus(-z, 1)), sqrt(_plus(z, 1))
    return Complex(2 * arithmetic.arctan2(below.real, above.real), op.Asinh((above.conj() * below).imag))


def arctan(z: Complex) -> Complex:
    return _over_i(arctanh(_times_i(z)))


def arctan2(y: Complex, x: Complex) -> Complex:
    return _over_i(log(divide(x + _times_i(y), sqrt(x * x + y * y))))


def arcsinh(z: Complex) -> Complex:
    return _over_i(arcsin(_times_i(z)))


def arccosh(z: Complex) -> Complex:
    below, above = sqrt(_plus(z, -1)), sqrt(_plus(z, 1))
    return Complex(op.Asinh((below.conj() * above).real), 2 * arithmetic.arctan2(below.imag, above.real))


def arctanh(z: Complex) -> Complex:
    return (log1p(z) - log1p(-z)) / 2
