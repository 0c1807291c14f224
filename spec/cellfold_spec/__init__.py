"""What tensor operations mean: slow, plain definitions, and laws as named predicates."""

from cellfold_spec.law import LAWS as LAWS
from cellfold_spec.law import NotApplicable as NotApplicable
from cellfold_spec.law import Refusal as Refusal
from cellfold_spec.law import Refused as Refused
from cellfold_spec.matmul import matmul as matmul
from cellfold_spec.matmul import matmul_grads as matmul_grads
