//! dbt's `Column`: a name and a type of the warehouse.

use std::fmt;
use std::sync::Arc;

use minijinja::value::{Object, ObjectRepr};
use minijinja::{State, Value};

use super::context::current;
use super::python::{Arguments, Functions, Module, Outcome, unknown_method};
use super::quoted;

const STRINGS: &str = "text,character varying,character,varchar,string,char,nvarchar";
const INTEGERS: &str = "tinyint,smallint,integer,int,bigint,hugeint,utinyint,usmallint,uinteger,ubigint,int2,int4,int8,int64,long";
const FLOATS: &str = "real,float,float4,float8,float64,double,double precision";
const NUMERICS: &str = "numeric,decimal,number,bignumeric";

/// The size that dbt gives a text which has none.
const USUAL_SIZE: i64 = 256;

const FUNCTIONS: Functions = &[
    ("Column", |it| {
        let size = |at, name| it.get(at, name).and_then(Value::as_i64);
        let sizes = [size(2, "char_size"), size(3, "numeric_precision"), size(4, "numeric_scale")];
        Ok(Value::from_object(Column {
            name: it.text(0, "column")?,
            dtype: it.text(1, "dtype")?,
            sizes,
        }))
    }),
    ("create", |it| {
        Ok(described(&it.text(0, "name")?, &translated(it.text(1, "label_or_dtype")?)))
    }),
    ("from_description", |it| Ok(described(&it.text(0, "name")?, &it.text(1, "raw_data_type")?))),
    ("translate_type", |it| Ok(translated(it.text(0, "dtype")?).into())),
    ("string_type", |it| Ok(format!("character varying({})", it.text(0, "size")?).into())),
    ("numeric_type", |it| {
        let sizes = it.get(1, "precision").zip(it.get(2, "scale"));
        let sizes = sizes.map(|(precision, scale)| format!("({precision},{scale})"));
        Ok((it.text(0, "dtype")? + &sizes.unwrap_or_default()).into())
    }),
];

pub(super) fn class() -> Value {
    Module::value("Column", FUNCTIONS)
}

fn translated(label: String) -> String {
    current(|it| it.dialect.conventions.types.get(&label.to_uppercase()).cloned()).unwrap_or(label)
}

pub(super) fn of(column: &alluvia_abi::Column) -> Value {
    described(column.name.as_str(), &column.ty.to_string())
}

/// A column of a type such as `numeric(10,2)`.
fn described(name: &str, ty: &str) -> Value {
    let sized =
        ty.strip_suffix(')').and_then(|ty| ty.split_once('(')).and_then(|(dtype, sizes)| {
            Some((
                dtype,
                sizes.split(',').map(|it| it.trim().parse().ok()).collect::<Option<Vec<i64>>>()?,
            ))
        });
    let (dtype, sizes) = match sized.as_ref().map(|(dtype, sizes)| (*dtype, &sizes[..])) {
        Some((dtype, [size])) if is_among(dtype, STRINGS) => (dtype, [Some(*size), None, None]),
        Some((dtype, [precision, scale])) => (dtype, [None, Some(*precision), Some(*scale)]),
        _ => (ty, [None; 3]),
    };
    let dtype = if current(|it| it.dialect.conventions.sizes_in_dtype) { ty } else { dtype };
    Value::from_object(Column { name: name.to_owned(), dtype: dtype.to_owned(), sizes })
}

fn is_among(dtype: &str, names: &str) -> bool {
    names.split(',').any(|name| name.eq_ignore_ascii_case(dtype))
}

#[derive(Debug)]
struct Column {
    name: String,
    dtype: String,
    /// The length, the precision and the scale.
    sizes: [Option<i64>; 3],
}

impl Column {
    fn data_type(&self) -> String {
        match self.sizes {
            [size, ..]
                if is_among(&self.dtype, STRINGS)
                    && current(|it| it.dialect.conventions.sizes_in_dtype) =>
            {
                format!("character varying({})", size.unwrap_or(USUAL_SIZE))
            }
            _ if self.dtype.contains('(') => self.dtype.clone(),
            [Some(size), ..] => format!("{}({size})", self.dtype),
            [_, Some(precision), Some(scale)] => format!("{}({precision},{scale})", self.dtype),
            _ => self.dtype.clone(),
        }
    }

    fn string_size(&self) -> Option<i64> {
        is_among(&self.dtype, STRINGS).then(|| self.sizes[0].unwrap_or(USUAL_SIZE))
    }
}

impl Object for Column {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match key.as_str()? {
            "name" | "column" => self.name.as_str().into(),
            "quoted" => current(|it| quoted(&self.name, &it.dialect.conventions.quotes)).into(),
            "dtype" => self.dtype.as_str().into(),
            "data_type" | "expanded_data_type" => self.data_type().into(),
            "char_size" => self.sizes[0].into(),
            "numeric_precision" => self.sizes[1].into(),
            "numeric_scale" => self.sizes[2].into(),
            _ => return None,
        })
    }

    fn call_method(
        self: &Arc<Self>,
        _: &mut State<'_, '_>,
        name: &str,
        given: &[Value],
    ) -> Outcome {
        let is = |names| is_among(&self.dtype, names);
        Ok(match name {
            "is_string" => is(STRINGS).into(),
            "is_integer" => is(INTEGERS).into(),
            "is_float" => is(FLOATS).into(),
            "is_numeric" => is(NUMERICS).into(),
            "is_number" => [INTEGERS, FLOATS, NUMERICS].into_iter().any(is).into(),
            "string_size" => self.string_size().into(),
            "can_expand_to" => {
                let other = given
                    .first()
                    .and_then(|other| other.downcast_object_ref::<Self>()?.string_size());
                self.string_size().zip(other).is_some_and(|(own, other)| other > own).into()
            }
            "literal" => {
                format!("cast({} as {})", Arguments::new(given).text(0, "value")?, self.data_type())
                    .into()
            }
            _ => return Err(unknown_method()),
        })
    }

    fn render(self: &Arc<Self>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<Column {} ({})>", self.name, self.data_type())
    }
}
